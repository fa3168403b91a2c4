package io.zero4j.config.syntax;

import io.zero4j.runtime.BadInputException;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.Reader;
import java.nio.charset.CharacterCodingException;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import org.snakeyaml.engine.v2.api.YamlUnicodeReader;

/** The text of a user's file: UTF-8, or the Unicode encoding that its byte-order mark names. */
public final class TextFile {
  private static final int BLOCK = 1 << 16;

  private final Path file;
  private final Reader reader;
  private long line = 1;

  /** Decodes {@code bytes}, which the caller closes. Messages name {@code file}. */
  public TextFile(Path file, InputStream bytes) {
    this.file = file;
    this.reader = new YamlUnicodeReader(bytes);
  }

  /**
   * Returns the whole text of a config.
   *
   * @throws BadInputException if the file cannot be read, is too large or is no text
   */
  public static String read(Path file) {
    if (Files.isDirectory(file)) {
      throw new BadInputException(file + " is a folder; name the config file in it");
    }
    try (InputStream in = Files.newInputStream(file)) {
      byte[] bytes = in.readNBytes(Hjson.MAX_SIZE + 1);
      if (bytes.length > Hjson.MAX_SIZE) {
        throw Hjson.tooLarge(file.toString());
      }
      TextFile blocks = new TextFile(file, new ByteArrayInputStream(bytes));
      StringBuilder text = new StringBuilder();
      for (String block = blocks.nextBlock(); !block.isEmpty(); block = blocks.nextBlock()) {
        text.append(block);
      }
      return text.toString();
    } catch (NoSuchFileException e) {
      throw new BadInputException(file + ": no such file; check the path", e);
    } catch (AccessDeniedException e) {
      throw new BadInputException(file + ": permission denied; make it readable", e);
    } catch (IOException e) {
      throw new BadInputException(file + " cannot be read: " + e.getMessage(), e);
    }
  }

  /**
   * Returns some more whole characters, or none at the end.
   *
   * @throws BadInputException with the line of a zero, or of bytes that are no character
   */
  public String nextBlock() throws IOException {
    char[] chars = new char[BLOCK];
    try {
      String block = new String(chars, 0, Math.max(0, reader.read(chars)));
      if (block.indexOf(0) >= 0) {
        throw notText(block, "it holds a zero byte, as binary files and unmarked UTF-16 do");
      }
      line += lineEnds(block);
      return block;
    } catch (CharacterCodingException e) {
      throw notText(new String(chars) + '\0', "it is in another encoding, or binary");
    }
  }

  /** The fault lies at the first zero of {@code block}, which is also where decoding stops. */
  private BadInputException notText(String block, String cause) {
    return new BadInputException(
        "%s, line %d: this is not UTF-8 text (%s): save the file as UTF-8"
            .formatted(file, line + lineEnds(block.substring(0, block.indexOf(0))), cause));
  }

  private static int lineEnds(String text) {
    int count = 0;
    for (int at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) {
      count++;
    }
    return count;
  }
}
