package io.zero4j.benchmarks.peers;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.benchmarks.report.Results;
import io.zero4j.benchmarks.report.TimingStatistics;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.trainer.Main;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.launch.RankProcesses;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalDouble;

/** Trains a row with this zero4j or another, in a fresh process each time. */
final class Zero4jRuns implements OurRuns {
  private static final ObjectMapper JSON = new ObjectMapper();

  /** Ours also has a JIT to warm up, which on the CPU takes more steps than the peer's three. */
  private static final int WARM_UP_STEPS = 5;

  private final PeerJob peerJob;
  private final Path folder;
  private final Path jobFile;
  private final TrainingJob job;

  Zero4jRuns(PeerJob peerJob, Path folder) throws IOException {
    this.peerJob = peerJob;
    this.folder = Results.makeFolder(folder);
    jobFile = folder.resolve("job.json");
    JSON.writeValue(jobFile.toFile(), peerJob.job(WARM_UP_STEPS));
    if (peerJob.kind() == PeerJob.Kind.PACKED) {
      ShortRecords.write(folder);
    }
    job = TrainingJob.of(ZeroConfig.load(jobFile), peerJob.ranks(), peerJob.onGpu());
  }

  @Override
  public Workload workload() {
    return new Workload(
        String.format(
            Locale.ROOT,
            "%,d parameters, %d x %d tokens on each of %d rank(s)",
            job.model().parameterCount(),
            peerJob.batch(),
            peerJob.length(),
            peerJob.ranks()),
        "tokens",
        job.tokensPerStep(),
        // The count of operations takes every weight to have a gradient.
        job.adapter().isPresent()
            ? OptionalDouble.empty()
            : OptionalDouble.of(
                (double) job.tokensPerStep() * job.model().flopsPerToken(peerJob.length())));
  }

  @Override
  public String modelConfig() {
    return job.model().configJson();
  }

  @Override
  public Timing ours() throws IOException, InterruptedException {
    return ofThisBuild(Timing.OURS, peerJob.feature());
  }

  Timing withoutFeature() throws IOException, InterruptedException {
    return ofThisBuild(Timing.WITHOUT, Optional.empty());
  }

  private Timing ofThisBuild(String entrant, Optional<String> feature)
      throws IOException, InterruptedException {
    List<String> command = new ArrayList<>(RankProcesses.javaLikeThis());
    command.addAll(List.of(Main.class.getName(), "train"));
    feature.ifPresent(setting -> command.addAll(List.of("--set", setting)));
    if (peerJob.kind() == PeerJob.Kind.PACKED) {
      // Not in the job's file, since a baseline may take it for a path.
      command.addAll(List.of("--set", "data.tokenizer=bytes"));
    }
    return time(entrant, "this build" + feature.map(setting -> ", " + setting).orElse(""), command);
  }

  @Override
  public Timing baseline(Path launcher) throws IOException, InterruptedException {
    return time(
        Timing.BASELINE,
        launcher.toString(),
        List.of(launcher.toAbsolutePath().toString(), "train"));
  }

  private Timing time(String entrant, String software, List<String> train)
      throws IOException, InterruptedException {
    Path output = folder.resolve(entrant);
    Path metrics = output.resolve("metrics.jsonl");
    List<String> command = new ArrayList<>(train);
    command.addAll(List.of(jobFile.toString(), "--output", output.toString(), "--overwrite"));
    long started = System.currentTimeMillis();
    try (LoggedRun run = new LoggedRun(folder, entrant)) {
      run.start(
          command,
          peerJob.ranks() > 1 ? Map.of(GpuBackend.SHARE_GPU, "1") : Map.of(),
          "name a bundle's bin/zero4j with --baseline");
      run.await();
      if (!Files.exists(metrics) || Files.getLastModifiedTime(metrics).toMillis() < started) {
        throw run.failure("gave no figures");
      }
    }
    List<Double> millis = stepMillis(metrics);
    // The log's last line was written as the last step ended.
    double firstStepEnd =
        Files.getLastModifiedTime(metrics).toMillis()
            - millis.stream().skip(1).mapToDouble(each -> each).sum();
    long bytes =
        JSON.readTree(output.resolve("summary.json").toFile())
            .at("/memory_bytes/device")
            .valueStream()
            .mapToLong(JsonNode::asLong)
            .sum();
    double median =
        TimingStatistics.of(millis.stream().skip(WARM_UP_STEPS).mapToDouble(each -> each).toArray())
            .median();
    return new Timing(
        entrant,
        software,
        median,
        bytes,
        OptionalDouble.of((firstStepEnd - started) / 1e3),
        padding(entrant, metrics));
  }

  private double padding(String entrant, Path metrics) throws IOException {
    if (peerJob.kind() == PeerJob.Kind.PACKED && !entrant.equals(Timing.OURS)) {
      return ShortRecords.padding(peerJob.length());
    }
    List<String> lines = Files.readAllLines(metrics);
    double sum = 0;
    for (String line : lines) {
      sum += JSON.readTree(line).path("padding").asDouble();
    }
    return sum / lines.size();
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
}
