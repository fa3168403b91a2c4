package io.zero4j.nd4j;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** Hears the wrappers' warnings, less the one that a JVM gets once. */
final class Warnings {
  private Warnings() {}

  static List<String> of(Runnable job) {
    PrintStream stock = System.err;
    ByteArrayOutputStream log = new ByteArrayOutputStream();
    System.setErr(new PrintStream(log, true, StandardCharsets.UTF_8));
    try {
      job.run();
    } finally {
      System.setErr(stock);
    }
    return log.toString(StandardCharsets.UTF_8)
        .lines()
        .filter(line -> line.contains("WARN io.zero4j.nd4j"))
        .filter(line -> !line.contains("JVM flag"))
        .toList();
  }
}
