package io.zero4j.engine.config.syntax;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;

/** Reads a config's text in whichever Unicode encoding it was saved. */
public final class TextFile {
  private TextFile() {}

  /**
   * Returns the text, with U+FFFD for bytes that are not valid, so that a comment may hold them.
   *
   * @throws BadInputException if the file cannot be read or is too large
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
      return new String(bytes, encoding(bytes));
    } catch (NoSuchFileException e) {
      throw new BadInputException(file + ": no such file; check the path", e);
    } catch (AccessDeniedException e) {
      throw new BadInputException(file + ": permission denied; make it readable", e);
    } catch (IOException e) {
      throw new BadInputException(file + " cannot be read: " + e.getMessage(), e);
    }
  }

  /** A config starts with a byte-order mark or in ASCII, so its first bytes tell. */
  private static Charset encoding(byte[] bytes) {
    if (bytes.length < 4) {
      return StandardCharsets.UTF_8;
    }
    int start = ByteBuffer.wrap(bytes).getInt();
    if (start >>> 16 == 0) {
      return StandardCharsets.UTF_32BE;
    }
    if ((start & 0xffff) == 0) {
      return StandardCharsets.UTF_32LE;
    }
    if (start >>> 16 == 0xfeff || bytes[0] == 0) {
      return StandardCharsets.UTF_16BE;
    }
    return start >>> 16 == 0xfffe || bytes[1] == 0
        ? StandardCharsets.UTF_16LE
        : StandardCharsets.UTF_8;
  }
}
