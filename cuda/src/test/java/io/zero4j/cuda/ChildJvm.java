package io.zero4j.cuda;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** A JVM with this one's class path, whose output goes to a file. */
record ChildJvm(Process process, Path log) implements AutoCloseable {
  static ChildJvm start(
      Path log, Consumer<Map<String, String>> environment, Class<?> main, String... arguments)
      throws IOException {
    List<String> command =
        new ArrayList<>(
            List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--add-modules=jdk.incubator.vector",
                "--enable-native-access=ALL-UNNAMED",
                "-cp",
                System.getProperty("java.class.path"),
                main.getName()));
    command.addAll(List.of(arguments));
    ProcessBuilder builder =
        new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile());
    environment.accept(builder.environment());
    return new ChildJvm(builder.start(), log);
  }

  /** All that it has printed by the time it ends or is given up on. */
  String output() throws IOException, InterruptedException {
    String ending =
        process.waitFor(Duration.ofSeconds(90)) ? "exit " + process.exitValue() : "still running";
    return new String(Files.readAllBytes(log), UTF_8) + ending;
  }

  @Override
  public void close() {
    process.destroyForcibly();
  }
}
