package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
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
  private final MappedFile mapped;
  private final MemorySegment ids;

  private TokenFile(String key, Path file, int idBytes, MappedFile mapped, MemorySegment ids) {
    this.key = key;
    this.file = file;
    this.idBytes = idBytes;
    this.mapped = mapped;
    this.ids = ids;
  }

  /**
   * Maps a user's file, less any header of llm.c or NumPy.
   *
   * @param key the config's key that names it
   * @throws BadInputException if it is missing, empty, or ends in the middle of an id
   */
  static TokenFile open(String key, Path file, int idBytes) {
    MappedFile mapped;
    try {
      mapped = new MappedFile(file);
    } catch (IOException e) {
      throw DataFiles.unreadable(file, e);
    }
    try {
      int header = idBytes > 1 ? TokenHeader.bytes(file, mapped.bytes(), idBytes) : 0;
      TokenFile tokens = new TokenFile(key, file, idBytes, mapped, mapped.bytes().asSlice(header));
      tokens.checkSize();
      return tokens;
    } catch (BadInputException e) {
      mapped.close();
      throw e;
    }
  }

  static TokenFile of(TokenCache.Entry entry, int idBytes) {
    return new TokenFile("data.cache", entry.file().path(), idBytes, entry.file(), entry.ids());
  }

  /** Reads every id for their CRC-32C. */
  long checksum() {
    return mapped.checksum(ids);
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
    mapped.read(
        () -> {
          Arrays.setAll(into, i -> (int) id(first + i));
          return into;
        });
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
    mapped.close();
  }

  @Override
  public String toString() {
    return file.toString();
  }
}
