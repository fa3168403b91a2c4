package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import java.io.BufferedInputStream;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.ByteBuffer;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.function.LongConsumer;
import java.util.zip.GZIPInputStream;
import org.jspecify.annotations.Nullable;

/**
 * A text file as people save it, read as the clean one: unzipped, in UTF-8, without a byte-order
 * mark, and with line feeds for CRLF. Bytes that are not UTF-8 pass unchanged.
 */
final class CleanText extends InputStream {
  private static final int BLOCK = 1 << 16;
  private static final int SNIFFED_BYTES = 32;
  private static final String GZIP = "\u001f\u008b\u0008";
  private static final String UTF_8_MARK = "\u00ef\u00bb\u00bf";

  /** How files begin that are often taken for text, and what to do about each. */
  private static final Map<String, String> FOREIGN =
      Map.of(
          "version https://git-lfs",
              "a Git LFS pointer, not the file itself: run `git lfs pull` in its repository",
          "PAR1\u0015",
              "Parquet: convert it with datasets.load_dataset(\"parquet\", data_files=FILE, split=\"train\").to_json(\"data.jsonl\")",
          "PK\u0003\u0004", "a zip archive: unpack it",
          "(\u00b5/\u00fd", "compressed with Zstandard: unpack it, or use gzip",
          "\u00fd7zXZ", "compressed with xz: unpack it, or use gzip");

  private final InputStream in;

  /** Null where the bytes are taken as they are. */
  private final @Nullable Reader wide;

  private ByteBuffer block = ByteBuffer.allocate(0);
  private boolean owesReturn;

  private CleanText(InputStream in, @Nullable Reader wide) {
    this.in = in;
    this.wide = wide;
  }

  /**
   * Opens a file.
   *
   * @param progress hears how many of the file's own bytes each read took
   * @throws BadInputException if it is of a known kind that is no text
   */
  static InputStream open(Path file, LongConsumer progress) throws IOException {
    InputStream raw = Files.newInputStream(file);
    try {
      InputStream in = new BufferedInputStream(counting(raw, progress), BLOCK);
      if (peek(in).startsWith(GZIP)) {
        in = new BufferedInputStream(new GZIPInputStream(in, BLOCK), BLOCK);
      }
      String start = peek(in);
      refuseForeign(file, start);
      Optional<Charset> charset = wideCharset(start);
      String mark =
          charset
              .map(each -> new String("\ufeff".getBytes(each), StandardCharsets.ISO_8859_1))
              .orElse(UTF_8_MARK);
      in.skipNBytes(start.startsWith(mark) ? mark.length() : 0);
      return new CleanText(
          in, charset.isPresent() ? new InputStreamReader(in, charset.get()) : null);
    } catch (IOException | RuntimeException e) {
      raw.close();
      throw e;
    }
  }

  /** Whether {@link #open} would give the file's own bytes. */
  static boolean isClean(Path file) throws IOException {
    try (InputStream own = Files.newInputStream(file);
        InputStream clean = open(file, _ -> {})) {
      byte[] expected;
      do {
        expected = own.readNBytes(BLOCK);
        if (!Arrays.equals(expected, clean.readNBytes(BLOCK))) {
          return false;
        }
      } while (expected.length > 0);
      return true;
    }
  }

  static void refuseForeign(Path file, String start) {
    FOREIGN.forEach(
        (magic, what) -> {
          if (start.startsWith(magic)) {
            throw new BadInputException(file + " is " + what);
          }
        });
  }

  private static InputStream counting(InputStream raw, LongConsumer progress) {
    return new FilterInputStream(raw) {
      @Override
      public int read(byte[] into, int at, int most) throws IOException {
        int count = super.read(into, at, most);
        progress.accept(Math.max(0, count));
        return count;
      }
    };
  }

  private static String peek(InputStream in) throws IOException {
    in.mark(SNIFFED_BYTES);
    byte[] start = in.readNBytes(SNIFFED_BYTES);
    in.reset();
    return new String(start, StandardCharsets.ISO_8859_1);
  }

  /** By the byte-order mark, or else by the zeros between the first two characters. */
  private static Optional<Charset> wideCharset(String start) {
    Map<String, Charset> signs = new LinkedHashMap<>();
    signs.put("\\xff\\xfe\\x00\\x00", StandardCharsets.UTF_32LE);
    signs.put("\\x00\\x00\\xfe\\xff", StandardCharsets.UTF_32BE);
    signs.put("\\xff\\xfe|([\\s!-~]\\x00){2}", StandardCharsets.UTF_16LE);
    signs.put("\\xfe\\xff|(\\x00[\\s!-~]){2}", StandardCharsets.UTF_16BE);
    return signs.entrySet().stream()
        .filter(sign -> start.matches("(?s)(" + sign.getKey() + ").*"))
        .map(Map.Entry::getValue)
        .findFirst();
  }

  @Override
  public int read() throws IOException {
    return fill() ? Byte.toUnsignedInt(block.get()) : -1;
  }

  @Override
  public int read(byte[] into, int at, int most) throws IOException {
    if (most > 0 && !fill()) {
      return -1;
    }
    int count = Math.min(most, block.remaining());
    block.get(into, at, count);
    return count;
  }

  /** Returns false at the end. A carriage return is held back until the next byte is known. */
  private boolean fill() throws IOException {
    while (!block.hasRemaining()) {
      byte[] bytes = wide == null ? in.readNBytes(BLOCK) : narrowed(wide);
      if (bytes.length == 0 && !owesReturn) {
        return false;
      }
      byte[] clean = new byte[bytes.length + 1];
      int count = 0;
      for (byte next : bytes) {
        if (owesReturn && next != '\n') {
          clean[count++] = '\r';
        }
        owesReturn = next == '\r';
        if (!owesReturn) {
          clean[count++] = next;
        }
      }
      if (bytes.length == 0) {
        clean[count++] = '\r';
        owesReturn = false;
      }
      block = ByteBuffer.wrap(clean, 0, count);
    }
    return true;
  }

  private static byte[] narrowed(Reader reader) throws IOException {
    char[] chars = new char[BLOCK + 1];
    int count = Math.max(0, reader.read(chars, 0, BLOCK));
    if (count > 0 && Character.isHighSurrogate(chars[count - 1])) {
      count += Math.max(0, reader.read(chars, count, 1));
    }
    return new String(chars, 0, count).getBytes(StandardCharsets.UTF_8);
  }

  @Override
  public void close() throws IOException {
    in.close();
  }
}
