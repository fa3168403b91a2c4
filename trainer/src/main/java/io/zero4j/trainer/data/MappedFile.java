package io.zero4j.trainer.data;

import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.zip.CRC32C;

/** A memory-mapped file that fails the run, and never misleads it, if it is written meanwhile. */
final class MappedFile implements AutoCloseable {
  private static final int SCAN_BYTES = 1 << 20;

  private final Path path;
  private final Arena arena;
  private final MemorySegment bytes;
  private final BasicFileAttributes opened;

  @SuppressWarnings("MustBeClosedChecker") // The arena lives until close().
  MappedFile(Path path) throws IOException {
    this.path = path.toRealPath();
    try (FileChannel channel = FileChannel.open(this.path)) {
      opened = Files.readAttributes(this.path, BasicFileAttributes.class);
      arena = Arena.ofShared();
      bytes = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), arena);
    }
  }

  Path path() {
    return path;
  }

  MemorySegment bytes() {
    return bytes;
  }

  /**
   * Returns what {@code reading} makes of the bytes. A write moves the file's time before its
   * content, so one look afterwards is enough.
   *
   * @throws RunFailedException if they are no longer those that were opened
   */
  <T> T read(Supplier<T> reading) {
    try {
      T result = reading.get();
      if (isUnchanged()) {
        return result;
      }
    } catch (InternalError _) {
      // How the JVM reports a page that is gone.
    } catch (RuntimeException e) {
      if (isUnchanged()) {
        throw e;
      }
    }
    throw new RunFailedException(
        path
            + " was changed or cut short during the run: put it back and resume, and leave data alone while a run reads it");
  }

  /** A file that is deleted, or replaced by another of its name, stays mapped as it was. */
  private boolean isUnchanged() {
    try {
      BasicFileAttributes now = Files.readAttributes(path, BasicFileAttributes.class);
      return !Objects.equals(now.fileKey(), opened.fileKey())
          || (now.size() == opened.size()
              && now.lastModifiedTime().equals(opened.lastModifiedTime()));
    } catch (IOException _) {
      return true;
    }
  }

  /** The CRC-32C of a part of the file. */
  long checksum(MemorySegment part) {
    return read(
        () -> {
          CRC32C checksum = new CRC32C();
          for (long at = 0; at < part.byteSize(); at += SCAN_BYTES) {
            MemorySegment piece = part.asSlice(at, Math.min(SCAN_BYTES, part.byteSize() - at));
            checksum.update(piece.toArray(ValueLayout.JAVA_BYTE));
            piece.unload(); // Or a large file would be counted as the job's memory.
          }
          return checksum.getValue();
        });
  }

  @Override
  public void close() {
    arena.close();
  }
}
