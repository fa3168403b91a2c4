package io.zero4j.benchmarks.peers;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The processes of one run, which see one card and share a log. */
final class LoggedRun implements AutoCloseable {
  private static final Duration LONGEST_RUN = Duration.ofMinutes(20);
  private static final Duration POLL = Duration.ofMillis(100);

  private final String name;
  private final Path log;
  private final List<Process> processes = new ArrayList<>();

  /** Starts NAME.log afresh, so that an earlier run's figures never stand in. */
  LoggedRun(Path folder, String name) throws IOException {
    this.name = name;
    log = Files.writeString(folder.resolve(name + ".log"), "");
  }

  /**
   * Adds a process.
   *
   * @param cure what to do if the command cannot be started
   */
  void start(List<String> command, Map<String, String> environment, String cure) {
    ProcessBuilder builder =
        new ProcessBuilder(command)
            .redirectErrorStream(true)
            .redirectOutput(ProcessBuilder.Redirect.appendTo(log.toFile()));
    builder.environment().putAll(environment);
    // Else our ranks would spread over a machine's cards, while the peer's share the first.
    builder.environment().compute("CUDA_VISIBLE_DEVICES", (_, cards) -> firstCard(cards));
    try {
      processes.add(builder.start());
    } catch (IOException missing) {
      close();
      throw new BadInputException("cannot start " + command.getFirst() + ": " + cure, missing);
    }
  }

  static String firstCard(@Nullable String visible) {
    return visible == null ? "0" : visible.split(",", -1)[0];
  }

  /** Waits until every process has printed this line, or one has ended. */
  void awaitLine(String line) throws IOException, InterruptedException {
    Instant deadline = Instant.now().plus(LONGEST_RUN);
    while (lines().stream().filter(line::equals).count() < processes.size()
        && processes.stream().allMatch(Process::isAlive)
        && Instant.now().isBefore(deadline)) {
      Thread.sleep(POLL);
    }
  }

  /** Sends every process an empty line. */
  void release() {
    for (Process process : processes) {
      try (OutputStream input = process.getOutputStream()) {
        input.write('\n');
      } catch (IOException ended) {
        // Its exit status and its log say why.
      }
    }
  }

  /** Waits until all have succeeded or one has failed, and returns the log's lines. */
  List<String> await() throws IOException, InterruptedException {
    Instant deadline = Instant.now().plus(LONGEST_RUN);
    try {
      while (true) {
        boolean ended = processes.stream().noneMatch(Process::isAlive);
        if (processes.stream().anyMatch(each -> !each.isAlive() && each.exitValue() != 0)) {
          throw failure("failed (" + lastLine() + ")");
        } else if (ended) {
          return lines();
        } else if (Instant.now().isAfter(deadline)) {
          throw failure("was stopped after " + LONGEST_RUN.toMinutes() + " minutes");
        }
        Thread.sleep(POLL);
      }
    } finally {
      close();
    }
  }

  /** The same, for the one line of JSON in which a run gives its figures. */
  JsonNode awaitFigures() throws IOException, InterruptedException {
    return new ObjectMapper()
        .readTree(
            await().stream()
                .filter(line -> line.startsWith("{\"step_ms\""))
                .findFirst()
                .orElseThrow(() -> failure("gave no figures")));
  }

  RunFailedException failure(String what) {
    return new RunFailedException("the " + name + " run " + what + ": see " + log);
  }

  private String lastLine() throws IOException {
    return lines().stream().filter(line -> !line.isBlank()).reduce("no output", (_, last) -> last);
  }

  private List<String> lines() throws IOException {
    return new String(Files.readAllBytes(log), UTF_8).lines().toList();
  }

  @Override
  public void close() {
    for (Process process : processes) {
      process.descendants().forEach(ProcessHandle::destroyForcibly);
      process.destroyForcibly();
    }
  }
}
