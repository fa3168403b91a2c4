package io.zero4j.trainer.output;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.Writer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.function.Predicate;

/** A file that grows by a line at a time. */
final class LineFile {
  private LineFile() {}

  static void append(Path file, String line) throws IOException {
    Files.writeString(file, line + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
  }

  /** Replaces a file, if there is one, by a copy without the lines that a run will write again. */
  static void keep(Path file, Predicate<String> wanted) throws IOException {
    if (!Files.exists(file)) {
      return;
    }
    Path temporary = file.resolveSibling(".zero4j-partial-" + file.getFileName());
    try (BufferedReader in = Files.newBufferedReader(file, StandardCharsets.ISO_8859_1);
        Writer out = Files.newBufferedWriter(temporary, StandardCharsets.ISO_8859_1)) {
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        if (wanted.test(line)) {
          out.write(line + "\n");
        }
      }
    }
    Files.move(temporary, file, StandardCopyOption.ATOMIC_MOVE);
  }
}
