package io.zero4j.runtime.cpu;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Sizes;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;

/** The host's memory, as far as this process may use it. */
public final class HostMemory {
  private HostMemory() {}

  /** What can be allocated without swapping or passing a container's limit. */
  public static long freeBytes() {
    long free =
        field("/proc/meminfo", "MemAvailable:")
            .map(kibibytes -> kibibytes * 1024)
            .orElse(Long.MAX_VALUE);
    free = Math.min(free, leftInContainer("/sys/fs/cgroup/", "memory.max", "anon "));
    return Math.min(
        free, leftInContainer("/sys/fs/cgroup/memory/", "memory.limit_in_bytes", "total_rss "));
  }

  /** Takes zeroed memory off the heap. */
  @SuppressWarnings("MustBeClosedChecker") // The allocation's owner closes the arena.
  public static Allocator.Allocation allocate(long bytes) {
    Arena arena = Arena.ofShared();
    try {
      return new Allocator.Allocation(
          arena.allocate(bytes, Allocator.PAGE_BYTES), true, arena::close);
    } catch (OutOfMemoryError refused) {
      arena.close();
      throw new BadInputException(
          "the host refused "
              + Sizes.format(bytes)
              + " of memory: raise zero_optimization.stage or use smaller micro-batches",
          refused);
    }
  }

  /** Cached files are not counted as used, since the kernel gives them up. */
  private static long leftInContainer(String folder, String limitFile, String usedKey) {
    return field(folder + limitFile, "")
        .map(limit -> limit - field(folder + "memory.stat", usedKey).orElse(0L))
        .orElse(Long.MAX_VALUE);
  }

  /**
   * The number after {@code key} in one of the kernel's files; empty where it keeps no such limit.
   */
  private static Optional<Long> field(String file, String key) {
    try {
      return Files.readAllLines(Path.of(file)).stream()
          .filter(line -> line.startsWith(key))
          .map(line -> line.substring(key.length()).replaceAll("\\D", ""))
          .filter(digits -> !digits.isEmpty())
          .map(Long::valueOf)
          .findFirst();
    } catch (IOException absent) {
      return Optional.empty();
    }
  }
}
