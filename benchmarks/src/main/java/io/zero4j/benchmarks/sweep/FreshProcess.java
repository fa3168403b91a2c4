package io.zero4j.benchmarks.sweep;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.trainer.Main;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.launch.QuietStart;
import io.zero4j.trainer.launch.RankProcesses;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Runs a zero4j command in new processes, so that no run inherits another's JIT, caches or memory.
 *
 * @param launcher what stands before the command, with {@code {ranks}} for their number; or blank
 */
record FreshProcess(String launcher, Duration timeout) {
  /**
   * How a command ended.
   *
   * @param complaint what it gave as the cause, if its status is not 0
   */
  record Exit(int status, String complaint) {}

  Exit run(List<String> words, int ranks, Path log) {
    List<String> command = new ArrayList<>();
    if (!launcher.isBlank()) {
      command.addAll(
          List.of(launcher.strip().replace("{ranks}", Integer.toString(ranks)).split("\\s+", -1)));
      // Open MPI rewrites the arguments of a program that is called java.
      command.add("env");
    }
    command.addAll(QuietStart.prefix());
    command.addAll(RankProcesses.javaLikeThis());
    command.add(Main.class.getName());
    command.addAll(words);
    command.addAll(List.of("--ranks", Integer.toString(ranks)));
    Process process = start(command, log);
    Thread stopper = new Thread(() -> stop(process));
    Runtime.getRuntime().addShutdownHook(stopper);
    try {
      process.getOutputStream().close();
      if (!process.waitFor(timeout)) {
        return new Exit(
            Failure.RUN_FAILED, "it was stopped after " + timeout.toSeconds() + " s; see " + log);
      }
      return new Exit(process.exitValue(), process.exitValue() == 0 ? "" : complaint(log));
    } catch (IOException e) {
      throw new RunFailedException("cannot read " + log + ": " + e, e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new RunFailedException("the benchmark was interrupted", e);
    } finally {
      stop(process);
      forget(stopper);
    }
  }

  private static Process start(List<String> command, Path log) {
    try {
      return new ProcessBuilder(command)
          .redirectErrorStream(true)
          .redirectOutput(log.toFile())
          .start();
    } catch (IOException e) {
      throw new BadInputException(e.getMessage() + ": check --launcher and --output", e);
    }
  }

  private static void stop(Process process) {
    process.descendants().forEach(ProcessHandle::destroyForcibly);
    process.destroyForcibly();
  }

  /** When this JVM is ending, the run was stopped by that, and must not be written down. */
  private static void forget(Thread stopper) {
    try {
      Runtime.getRuntime().removeShutdownHook(stopper);
    } catch (IllegalStateException ending) {
      throw new RunFailedException("interrupted; the rows so far are kept", ending);
    }
  }

  private static String complaint(Path log) throws IOException {
    String text = new String(Files.readAllBytes(log), StandardCharsets.UTF_8);
    String prefix = "zero4j: ";
    int start = text.indexOf(prefix);
    return start < 0
        ? "see " + log
        : text.substring(start + prefix.length())
            .lines()
            .limit(2)
            .map(String::strip)
            .collect(Collectors.joining(" "));
  }
}
