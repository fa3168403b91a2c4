package io.zero4j.config;

import java.nio.file.Path;

/**
 * Where a key was written.
 *
 * @param line from 1; 0 where the source has no lines
 * @param folder what its paths are relative to
 */
public record Origin(String source, int line, Path folder) {
  Origin at(int newLine) {
    return new Origin(source, newLine, folder);
  }

  @Override
  public String toString() {
    return line == 0 ? source : source + " line " + line;
  }
}
