package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/** A memory-mapped file of unsigned little-endian ids, 1, 2 or 4 bytes each. */
public final class TokenFile implements Tokens {
  private static final ValueLayout.OfShort SHORT =
      ValueLayout.JAVA_SHORT.withOrder(ByteOrder.LITTLE_ENDIAN);
  private static final ValueLayout.OfInt INT =
      ValueLayout.JAVA_INT.withOrder(ByteOrder.LITTLE_ENDIAN);
  private static final int SCAN_TOKENS = 1 << 20;

  private final Path file;
  private final int idBytes;
  private final Arena arena;
  private final MemorySegment ids;

  private TokenFile(Path file, int idBytes, Arena arena, MemorySegment ids) {
    this.file = file;
    this.idBytes = idBytes;
    this.arena = arena;
    this.ids = ids;
  }

  /**
   * Maps a file.
   *
   * @throws BadInputException if it is missing, empty, or ends in the middle of an id
   */
  @SuppressWarnings("MustBeClosedChecker") // The result closes the arena.
  public static TokenFile open(Path file, int idBytes) {
    if (!Files.isRegularFile(file)) {
      String fault = Files.exists(file) ? "is not a regular file" : "does not exist";
      throw new BadInputException(
          "data.path: %s %s: name a file of training data (a path is relative to the job file that gives it)"
              .formatted(file, fault));
    }
    try (FileChannel channel = FileChannel.open(file)) {
      long bytes = channel.size();
      if (bytes == 0) {
        throw new BadInputException(
            "data.path: " + file + " is empty: name a file that holds data");
      }
      if (bytes % idBytes != 0) {
        throw new BadInputException(
            "data.path: %s has %d bytes, which is no whole number of %d-byte ids: check data.format, and that the file is complete"
                .formatted(file, bytes, idBytes));
      }
      Arena arena = Arena.ofShared();
      return new TokenFile(
          file, idBytes, arena, channel.map(FileChannel.MapMode.READ_ONLY, 0, bytes, arena));
    } catch (IOException e) {
      throw new BadInputException("data.path: cannot read " + file + ": " + e, e);
    }
  }

  @Override
  public long count() {
    return ids.byteSize() / idBytes;
  }

  @Override
  public void read(long first, int[] into) {
    Arrays.setAll(into, i -> (int) id(first + i));
  }

  @Override
  public void requireBelow(int vocabulary) {
    if (vocabulary >= 1L << (Byte.SIZE * idBytes)) {
      return;
    }
    for (long first = 0; first < count(); first += SCAN_TOKENS) {
      int count = (int) Math.min(SCAN_TOKENS, count() - first);
      for (int i = 0; i < count; i++) {
        if (id(first + i) >= vocabulary) {
          throw beyond(first + i, vocabulary);
        }
      }
      // Or a large file would end up resident, and be counted as the job's memory.
      ids.asSlice(first * idBytes, (long) count * idBytes).unload();
    }
  }

  private BadInputException beyond(long position, int vocabulary) {
    return new BadInputException(
        "data.path: %s holds the id %d at position %d (byte %d), but the model's vocabulary ends at %d: check data.format, or use a model with a larger vocab_size"
            .formatted(file, id(position), position, position * idBytes, vocabulary - 1));
  }

  private long id(long position) {
    return switch (idBytes) {
      case 1 -> Byte.toUnsignedLong(ids.get(ValueLayout.JAVA_BYTE, position));
      case 2 -> Short.toUnsignedLong(ids.getAtIndex(SHORT, position));
      default -> Integer.toUnsignedLong(ids.getAtIndex(INT, position));
    };
  }

  @Override
  public void close() {
    arena.close();
  }

  @Override
  public String toString() {
    return file.toString();
  }
}
