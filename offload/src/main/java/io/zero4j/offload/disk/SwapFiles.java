package io.zero4j.offload.disk;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;

/** One rank's swap files: one in each folder that its state goes to. */
public final class SwapFiles implements AutoCloseable {
  private final MemoryArena arena;
  private final DiskSettings settings;
  private final Map<Path, SwapFile> files = new LinkedHashMap<>();

  public SwapFiles(MemoryArena arena, DiskSettings settings) {
    this.arena = arena;
    this.settings = settings;
  }

  /** Has a folder checked even if nothing goes to it, so that a small trial finds a wrong path. */
  public void expect(Path folder) {
    in(folder);
  }

  private SwapFile in(Path folder) {
    return files.computeIfAbsent(folder, _ -> new SwapFile(folder, settings));
  }

  /** Reserves a range that starts out zero, and books it in the arena's ledger. */
  public Buffer reserve(Path folder, Category category, DataType type, long elements) {
    Buffer range = in(folder).reserve(type, elements);
    arena.bookOnDisk(category, SwapFile.pagesOf(range).bytes());
    return range;
  }

  public SwapFile holding(Buffer range) {
    return files.values().stream().filter(file -> file.holds(range)).findFirst().orElseThrow();
  }

  /**
   * Returns if each folder can take this rank's file {@code ranks} times.
   *
   * @throws BadInputException if not, with the numbers
   */
  public void requireRoom(int ranks) {
    files.values().forEach(file -> file.requireRoom(ranks));
  }

  /** The bytes of those files whose folder is a tmpfs or the like, and so the host's memory. */
  public long bytesInMemory() {
    return files.values().stream().mapToLong(SwapFile::bytesInMemory).sum();
  }

  /** See {@link SwapFile#open}. */
  public void open() {
    files.values().forEach(SwapFile::open);
  }

  @Override
  public void close() {
    files.values().forEach(SwapFile::close);
  }
}
