package io.zero4j.benchmarks.peers;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.benchmarks.Stopwatch;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.trainer.Main;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.launch.RankProcesses;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalDouble;
import org.jspecify.annotations.Nullable;

/** Runs either side of a contest in fresh processes, and keeps their files in one folder. */
final class Entrants {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final Duration LONGEST_RUN = Duration.ofMinutes(20);

  private static final String VISIBLE_CARDS = "CUDA_VISIBLE_DEVICES";

  /** Ours also has a JIT to warm up, which on the CPU takes more steps than the peer's three. */
  private static final int WARM_UP_STEPS = 5;

  /**
   * One run.
   *
   * @param reservedBytes one rank's GPU memory less its context: PyTorch's peak reservation, or our
   *     arena
   * @param firstStepSeconds from the command to the end of the first step, where that is known
   */
  record Result(
      String name, double stepMillis, long reservedBytes, OptionalDouble firstStepSeconds) {}

  private final Contest contest;
  private final Path folder;
  private final String python;
  private final TrainingJob job;

  Entrants(Contest contest, Path folder, String python) throws IOException {
    this.contest = contest;
    this.folder = Files.createDirectories(folder);
    this.python = python;
    JSON.writeValue(folder.resolve("job.json").toFile(), contest.job(WARM_UP_STEPS));
    job =
        TrainingJob.of(
            ZeroConfig.load(folder.resolve("job.json")), contest.ranks(), contest.onGpu());
    Files.writeString(folder.resolve("config.json"), job.model().configJson());
    for (String script : List.of("peer.py", "models.py")) {
      try (InputStream text =
          Objects.requireNonNull(Entrants.class.getResourceAsStream(script), script)) {
        Files.write(folder.resolve(script), text.readAllBytes());
      }
    }
  }

  TrainingJob job() {
    return job;
  }

  Result ours() throws IOException, InterruptedException {
    List<String> command = RankProcesses.javaLikeThis();
    Path run = folder.resolve("run");
    command.addAll(
        List.of(
            Main.class.getName(),
            "train",
            folder.resolve("job.json").toString(),
            "--output",
            run.toString(),
            "--overwrite"));
    Files.deleteIfExists(log("zero4j"));
    long started = System.currentTimeMillis();
    await(
        "zero4j",
        List.of(
            start(
                "zero4j",
                command,
                contest.ranks() > 1 ? Map.of(GpuBackend.SHARE_GPU, "1") : Map.of())));
    List<Double> millis = stepMillis(run.resolve("metrics.jsonl"));
    // The log's last line was written as the last step ended.
    double firstStepEnd =
        Files.getLastModifiedTime(run.resolve("metrics.jsonl")).toMillis()
            - millis.stream().skip(1).mapToDouble(each -> each).sum();
    long bytes =
        JSON.readTree(run.resolve("summary.json").toFile())
            .at("/memory_bytes/device")
            .valueStream()
            .mapToLong(JsonNode::asLong)
            .sum();
    double median =
        Stopwatch.median(millis.stream().skip(WARM_UP_STEPS).mapToDouble(each -> each).toArray());
    return new Result("zero4j", median, bytes, OptionalDouble.of((firstStepEnd - started) / 1e3));
  }

  /** Refuses a run that skipped an update, since it did less work than the peer. */
  static List<Double> stepMillis(Path metrics) throws IOException {
    List<Double> millis = new ArrayList<>();
    for (String line : Files.readAllLines(metrics)) {
      JsonNode step = JSON.readTree(line);
      if (step.path("skipped").asBoolean()) {
        throw new RunFailedException(
            "zero4j skipped an update, so its time means nothing: see " + metrics);
      }
      millis.add(step.path("step_ms").asDouble());
    }
    return millis;
  }

  Result peer(boolean compiled) throws IOException, InterruptedException {
    String mode = compiled ? "compiled" : "eager";
    Files.deleteIfExists(log(mode));
    List<String> command =
        new ArrayList<>(
            List.of(
                python,
                folder.resolve("peer.py").toString(),
                folder.resolve("config.json").toString()));
    command.addAll(contest.peerArguments());
    command.addAll(compiled ? List.of("--compile") : List.of());
    List<Process> ranks = new ArrayList<>();
    String port = Integer.toString(freePort());
    for (int rank = 0; rank < contest.ranks(); rank++) {
      Map<String, String> environment =
          new HashMap<>(
              Map.of(
                  "RANK",
                  "" + rank,
                  "WORLD_SIZE",
                  "" + contest.ranks(),
                  "MASTER_ADDR",
                  "127.0.0.1",
                  "MASTER_PORT",
                  port,
                  "GLOO_SOCKET_IFNAME",
                  "lo"));
      if (contest.ranks() > 1) {
        environment.putAll(
            Map.of(
                "NCCL_HOSTID", "peer-" + rank, "NCCL_SOCKET_IFNAME", "lo", "NCCL_IB_DISABLE", "1"));
      }
      ranks.add(start(mode, command, environment));
    }
    JsonNode figures =
        JSON.readTree(
            await(mode, ranks).stream()
                .filter(line -> line.startsWith("{\"step_ms\""))
                .findFirst()
                .orElseThrow(
                    () ->
                        new RunFailedException(
                            "the " + mode + " run gave no figures: see " + log(mode))));
    String name =
        "PyTorch "
            + figures.path("version").asText()
            + " "
            + mode
            + (figures.has("attention") ? ", " + figures.path("attention").asText() : "");
    return new Result(
        name,
        figures.path("step_ms").asDouble(),
        figures.path("reserved_bytes").asLong(),
        OptionalDouble.empty());
  }

  private static int freePort() throws IOException {
    try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      return socket.getLocalPort();
    }
  }

  private Process start(String name, List<String> command, Map<String, String> environment) {
    ProcessBuilder builder =
        new ProcessBuilder(command)
            .redirectErrorStream(true)
            .redirectOutput(ProcessBuilder.Redirect.appendTo(log(name).toFile()));
    builder.environment().putAll(environment);
    // Else our ranks would spread over a machine's cards, while the peer's share the first.
    builder.environment().compute(VISIBLE_CARDS, (_, cards) -> firstCard(cards));
    try {
      return builder.start();
    } catch (IOException missing) {
      throw new BadInputException(
          "cannot start " + command.getFirst() + ": name a Python that has PyTorch with --python",
          missing);
    }
  }

  static String firstCard(@Nullable String visible) {
    return visible == null ? "0" : visible.split(",", -1)[0];
  }

  private Path log(String name) {
    return folder.resolve(name + ".log");
  }

  /** Returns the log's lines, newest first. */
  private List<String> await(String name, List<Process> processes)
      throws IOException, InterruptedException {
    try {
      for (Process process : processes) {
        if (!process.waitFor(LONGEST_RUN) || process.exitValue() != 0) {
          String last =
              Files.readAllLines(log(name)).reversed().stream()
                  .filter(line -> !line.isBlank())
                  .findFirst()
                  .orElse("no output");
          throw new RunFailedException(
              "the " + name + " run failed (" + last + "): see " + log(name));
        }
      }
      return Files.readAllLines(log(name)).reversed();
    } finally {
      processes.forEach(Process::destroyForcibly);
    }
  }
}
