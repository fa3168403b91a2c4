package io.zero4j.models.file;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;

/** Refusals of what people have in place of the file that they mean. */
final class ForeignFiles {
  private static final String LFS_POINTER = "version https://git-lfs";
  private static final String ZIP = "PK\3\4";
  private static final char PICKLE = 0x80;

  private ForeignFiles() {}

  /** Throws if a file that is not what it should be begins like a Git LFS pointer or a pickle. */
  static void refuseKnownKinds(Path file, byte[] start) {
    String text =
        new String(
            start, 0, Math.min(start.length, LFS_POINTER.length()), StandardCharsets.ISO_8859_1);
    if (text.equals(LFS_POINTER)) {
      throw new BadInputException(
          file
              + " is a Git LFS pointer, not the file itself: run `git lfs pull` in its repository");
    }
    if (text.startsWith(ZIP) || text.matches("(?s)" + PICKLE + "[\\x02-\\x05].*")) {
      throw pickle(file);
    }
  }

  static BadInputException pickle(Path file) {
    return new BadInputException(
        file
            + " is a PyTorch pickle, which is not read because it can run code: convert it to safetensors in Python, with"
            + " transformers.AutoModelForCausalLM.from_pretrained(FOLDER).save_pretrained(NEW_FOLDER)");
  }

  static BadInputException unreadable(Path file, IOException cause) {
    return new BadInputException(
        file + " cannot be read (" + cause + "): check its path and permissions", cause);
  }
}
