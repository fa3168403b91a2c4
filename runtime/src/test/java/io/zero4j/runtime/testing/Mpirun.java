package io.zero4j.runtime.testing;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/** Runs a class of this JVM's class path under Open MPI's launcher, on loopback. */
public record Mpirun(int status, String output) {
  /** The command that starts a JVM like this one, tuned to start quickly. */
  public static List<String> java(Class<?> main, String... arguments) {
    List<String> command =
        new ArrayList<>(
            List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--enable-native-access=ALL-UNNAMED",
                "--sun-misc-unsafe-memory-access=allow",
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-Dzero4j.check=true",
                "-cp",
                System.getProperty("java.class.path"),
                main.getName()));
    command.addAll(List.of(arguments));
    return command;
  }

  /** What stands before the command that each of {@code ranks} processes runs. */
  public static List<String> launcher(int ranks) {
    return List.of(
        ("mpirun --allow-run-as-root --oversubscribe --bind-to none --mca orte_allowed_exit_without_sync 1 --mca oob_tcp_if_include lo --mca btl self,vader -np "
                + ranks)
            .split(" "));
  }

  public static Mpirun of(int ranks, Class<?> main, String... arguments)
      throws IOException, InterruptedException {
    List<String> command = new ArrayList<>(launcher(ranks));
    command.addAll(java(main, arguments));
    Path log = Files.createTempFile("zero4j-mpirun", ".log");
    Process process =
        new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile()).start();
    try {
      boolean ended = process.waitFor(Duration.ofMinutes(3));
      assertThat(ended).as(Files.readString(log)).isTrue();
      return new Mpirun(process.exitValue(), Files.readString(log));
    } finally {
      process.descendants().forEach(ProcessHandle::destroyForcibly);
      process.destroyForcibly();
      Files.delete(log);
    }
  }

  public Mpirun succeeded() {
    assertThat(status).as(output).isZero();
    return this;
  }
}
