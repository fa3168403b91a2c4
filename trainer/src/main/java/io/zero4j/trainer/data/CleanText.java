package io.zero4j.trainer.data;

import com.github.luben.zstd.ZstdInputStream;
import io.zero4j.config.syntax.TextFile;
import io.zero4j.runtime.BadInputException;
import java.io.BufferedInputStream;
import java.io.ByteArrayInputStream;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.LongConsumer;
import java.util.zip.GZIPInputStream;
import org.tukaani.xz.XZInputStream;

/**
 * A text file as people save it, read as the clean one: unpacked, in UTF-8, without a byte-order
 * mark, and with line feeds for CRLF.
 */
final class CleanText extends InputStream {
  private static final int BLOCK = 1 << 16;
  private static final int SNIFFED_BYTES = 32;
  private static final String GZIP = "\u001f\u008b\u0008";

  private static final String XZ = "\u00fd7zXZ\0";
  private static final String POINTER = "version https://git-lfs";

  /** A frame of Zstandard, or the skippable one that pzstd puts first. */
  private static final List<String> ZSTANDARD = List.of("(\u00b5/\u00fd", "P*M\u0018");

  /** The largest window that a packed file may ask for is 2 GiB, as from {@code --long=31}. */
  private static final int MOST_WINDOW_BITS = 31;

  /** How files begin that are often taken for text, and what to do about each. */
  private static final Map<String, String> FOREIGN =
      Map.of(
          POINTER,
          "a Git LFS pointer, not the file itself: run `git lfs pull` in its repository",
          "PAR1\u0015",
          "Parquet: set data.format to parquet",
          "PK\u0003\u0004",
          "a zip archive or a workbook: unpack it, or save it as CSV");

  private final InputStream in;
  private final TextFile text;
  private ByteBuffer block = ByteBuffer.allocate(0);
  private boolean owesReturn;

  private CleanText(Path file, InputStream in) {
    this.in = in;
    this.text = new TextFile(file, in);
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
      InputStream in =
          new BufferedInputStream(
              unpacked(new BufferedInputStream(counting(raw, progress), BLOCK)), BLOCK);
      refuseForeign(file, peek(in));
      return new CleanText(file, in);
    } catch (IOException | RuntimeException e) {
      raw.close();
      throw e;
    }
  }

  private static InputStream unpacked(InputStream in) throws IOException {
    String start = peek(in);
    if (start.startsWith(GZIP)) {
      return new GZIPInputStream(in, BLOCK);
    }
    if (start.startsWith(XZ)) {
      return new XZInputStream(in, 1 << (MOST_WINDOW_BITS - 10));
    }
    return ZSTANDARD.stream().anyMatch(start::startsWith)
        ? new ZstdInputStream(in).setLongMax(MOST_WINDOW_BITS)
        : in;
  }

  /** The clean text of a file that has been read already. */
  static String decode(Path name, byte[] bytes) {
    try (InputStream text = new CleanText(name, new ByteArrayInputStream(bytes))) {
      return new String(text.readAllBytes(), StandardCharsets.UTF_8);
    } catch (IOException e) {
      throw DataFiles.unreadable(name, e);
    }
  }

  /** Refuses what Git leaves in place of a file that it has not fetched. */
  static void refusePointer(Path file) throws IOException {
    try (InputStream in = new BufferedInputStream(Files.newInputStream(file))) {
      if (peek(in).startsWith(POINTER)) {
        refuseForeign(file, POINTER);
      }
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

  /** Returns false at the end. A carriage return is held back until what follows it is known. */
  private boolean fill() throws IOException {
    while (!block.hasRemaining()) {
      String next = text.nextBlock();
      if (next.isEmpty() && !owesReturn) {
        return false;
      }
      String clean = (owesReturn ? "\r" + next : next).replace("\r\n", "\n");
      byte[] bytes = clean.getBytes(StandardCharsets.UTF_8);
      owesReturn = next.endsWith("\r");
      block = ByteBuffer.wrap(bytes, 0, bytes.length - (owesReturn ? 1 : 0));
    }
    return true;
  }

  @Override
  public void close() throws IOException {
    in.close();
  }
}
