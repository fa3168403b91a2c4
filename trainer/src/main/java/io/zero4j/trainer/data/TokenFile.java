package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Arrays;

/** A memory-mapped file of unsigned little-endian ids, 1, 2 or 4 bytes each. */
final class TokenFile implements Tokens {
  private static final ValueLayout.OfShort SHORT =
      ValueLayout.JAVA_SHORT_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);
  private static final ValueLayout.OfInt INT =
      ValueLayout.JAVA_INT_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);
  private static final int SCAN_TOKENS = 1 << 20;

  private final String key;
  private final Path file;
  private final int idBytes;
  private final Arena arena;
  private final MemorySegment ids;

  @SuppressWarnings("MustBeClosedChecker") // The arena lives until close().
  private TokenFile(String key, Path file, int idBytes, boolean mayHaveHeader) {
    this.key = key;
    this.file = file;
    this.idBytes = idBytes;
    arena = Arena.ofShared();
    try (FileChannel channel = FileChannel.open(file)) {
      MemorySegment whole = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), arena);
      ids = whole.asSlice(mayHaveHeader ? TokenHeader.bytes(file, whole, idBytes) : 0);
      checkSize();
    } catch (IOException e) {
      arena.close();
      throw DataFiles.unreadable(file, e);
    } catch (BadInputException e) {
      arena.close();
      throw e;
    }
  }

  /**
   * Maps a user's file, less any header of llm.c or NumPy.
   *
   * @param key the config's key that names it
   * @throws BadInputException if it is missing, empty, or ends in the middle of an id
   */
  static TokenFile open(String key, Path file, int idBytes) {
    return new TokenFile(key, file, idBytes, idBytes > 1);
  }

  static TokenFile ofCache(Path file, int idBytes) {
    return new TokenFile("data.cache", file, idBytes, false);
  }

  private void checkSize() {
    if (ids.byteSize() == 0) {
      throw new BadInputException(key + ": " + file + " is empty: name a file that holds data");
    }
    if (ids.byteSize() % idBytes != 0) {
      throw new BadInputException(
          "%s: %s has %d bytes, which is no whole number of %d-byte ids: check data.format, and that the file is complete"
              .formatted(key, file, ids.byteSize(), idBytes));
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
        "%s: %s holds the id %d at position %d (byte %d), but the model's vocabulary ends at %d: %s, or use a model with a larger vocab_size"
            .formatted(
                key,
                file,
                id(position),
                position,
                position * idBytes,
                vocabulary - 1,
                idBytes == 1
                    ? "the text is read as bytes, so set data.tokenizer"
                    : "check data.format"));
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
