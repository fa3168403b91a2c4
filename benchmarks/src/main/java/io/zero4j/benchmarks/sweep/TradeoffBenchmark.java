package io.zero4j.benchmarks.sweep;

import io.zero4j.benchmarks.Benchmark;
import io.zero4j.benchmarks.report.ReportPage;
import io.zero4j.benchmarks.report.Results;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.JobFiles;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.output.JsonText;
import io.zero4j.trainer.output.Table;
import io.zero4j.trainer.plan.cluster.Cluster;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code zero4j bench tradeoff}. It exits with 1 if a run failed, but not if one did not fit. */
@Command(
    name = "tradeoff",
    description = "Memory, traffic and step time over stages and settings, with a report.",
    footer = {
      "  zero4j bench tradeoff --quick",
      "  zero4j bench tradeoff job.json --ranks 8 --only stage,reuse,sm-budget",
      "  zero4j bench tradeoff job.json --only loss --warm-up 0 --steps 250",
      "  zero4j bench tradeoff --ranks 2 --launcher \"mpirun -np {ranks}\""
    })
public final class TradeoffBenchmark extends Benchmark {
  /** Two nodes of two are the fewest on which every mode differs. */
  private static final int CPU_RANKS = 4;

  private static final String COLLECTIVES = "collectives";
  private static final String SCALING = "scaling";
  private static final String LOSS = "loss";

  @Parameters(
      paramLabel = "FILE",
      arity = "0..*",
      description = "The job. By default a GPT-2 that suits the device.")
  private List<Path> files = new ArrayList<>();

  @Option(
      names = "--set",
      paramLabel = "KEY=VALUE",
      description = "Sets a dotted key, over the files.")
  private List<String> assignments = new ArrayList<>();

  @Option(
      names = "--quick",
      description = "Fewer points and steps, and a smaller model. Times are rough.")
  private boolean quick;

  @Option(
      names = "--only",
      split = ",",
      paramLabel = "PART",
      description =
          "Some of stage, offload, zero++, compression, ranks, unit-size, prefetch, reuse, accumulation, graphs, sm-budget, collectives and scaling. The part loss, which trains on the job's data for --warm-up and --steps together, runs only if named.")
  private List<String> only = new ArrayList<>();

  @Option(
      names = "--cluster",
      paramLabel = "NAME|FILE",
      description = "For the predicted scaling. Default: h100 and h100-ethernet.")
  private List<String> clusterNames = new ArrayList<>();

  @Mixin private RunOptions options = new RunOptions();

  @Override
  public Integer call() {
    List<Cluster> clusters =
        (clusterNames.isEmpty() ? List.of("h100", "h100-ethernet") : clusterNames)
            .stream().map(Cluster::named).toList();
    Runner runner =
        options.runner(
            "tradeoff", CPU_RANKS, quick ? new Runner.Steps(5, 3) : new Runner.Steps(25, 25));
    runner.startFrom(
        new JobFiles().and(files.isEmpty() ? List.of(ownJob(runner)) : files, assignments));
    TrainingJob job = runner.job(runner.point("job", Map.of()));
    int ranksPerNode =
        job.resolved()
            .ranksPerNode()
            .orElse(Cluster.standard(runner.isGpu()).ranksPerNode(job.ranks()));
    Map<String, List<Runner.Point>> axes =
        SweepPoints.of(job, ranksPerNode, quick, runner.folder().toAbsolutePath());
    requireKnown(axes.keySet(), job.ranks());
    if (only.contains(LOSS)) {
      LossSweep.requireSuitable(job, ranksPerNode);
    }
    axes.keySet().removeIf(axis -> !wants(axis));

    // With no points, an earlier sweep's table stays.
    boolean failed = !axes.isEmpty() && !sweep(runner, job, ranksPerNode, axes);
    if (only.contains(LOSS)) {
      failed |= !LossSweep.run(runner, job, ranksPerNode, this::say);
    }
    if (wants(SCALING)) {
      Scaling.predict(files.isEmpty() ? largeJob() : job, clusters, runner.folder());
      ReportPage.write(runner.folder());
    }
    if (wants(COLLECTIVES) && job.ranks() > 1) {
      runner.collectives(quick ? new String[] {"--max-size", "16MiB"} : new String[0]);
    }
    say("The report is " + ReportPage.write(runner.folder()));
    return failed ? 1 : 0;
  }

  /** Writes the table "tradeoff", and returns whether no run failed. */
  private boolean sweep(
      Runner runner, TrainingJob job, int ranksPerNode, Map<String, List<Runner.Point>> axes) {
    Results results =
        new Results(
            runner.folder(),
            "tradeoff",
            Map.of(
                "parameters", job.model().parameterCount(),
                "precision", job.type().toString(),
                "ranks", job.ranks(),
                "ranks_per_node", ranksPerNode,
                "device", runner.isGpu() ? "cuda" : "cpu"));
    say("%-30s %11s %11s %12s".formatted("Per rank", "device", "sent", "step"));
    boolean failed = false;
    for (Map.Entry<String, List<Runner.Point>> axis : axes.entrySet()) {
      for (Runner.Point point : axis.getValue()) {
        failed |=
            measure(runner, axis.getKey(), point, results) instanceof RunResult.Missed missed
                && missed.status() == RunResult.Status.FAILED;
      }
    }
    return !failed;
  }

  private void requireKnown(Set<String> axes, int ranks) {
    List<String> parts = new ArrayList<>(axes);
    parts.addAll(ranks > 1 ? List.of(COLLECTIVES, SCALING, LOSS) : List.of(SCALING));
    for (String part : only) {
      if (!parts.contains(part)) {
        throw new BadInputException(
            "--only "
                + part
                + " is no part of this sweep: choose from "
                + String.join(", ", parts));
      }
    }
  }

  private boolean wants(String part) {
    return only.isEmpty() || only.contains(part);
  }

  private Path ownJob(Runner runner) {
    Map<String, Object> job;
    if (runner.isGpu()) {
      job = Jobs.preset(quick ? "gpt2-124m" : "gpt2-774m", 4);
      job.put("zero_optimization.stage3_max_reuse_distance", 0);
    } else {
      job = quick ? Jobs.gpt2(64, 24, 8, 2) : Jobs.gpt2(256, 24, 32, 4);
      job.put("bf16.enabled", true);
      job.put("runtime.ranks_per_node", runner.ranks() % 2 == 0 ? 2 : 1);
    }
    Path file = runner.folder().resolve("job.json");
    JsonText.save(file, JsonText.nested(job));
    return file;
  }

  /** The sweep's own model is too small to say anything of a cluster. */
  private static TrainingJob largeJob() {
    return TrainingJob.of(ZeroConfig.parse(JsonText.nested(Jobs.preset("gpt2-6.7b", 4))), 1, true);
  }

  private RunResult measure(Runner runner, String axis, Runner.Point point, Results results) {
    RunResult outcome = runner.run(point);
    Map<String, Object> row = new LinkedHashMap<>(Map.of("point", point.name()));
    row.put("axis", axis);
    row.put("ranks", point.ranks());
    row.putAll(outcome.row());
    results.add(row);
    ReportPage.write(runner.folder());
    say(
        switch (outcome) {
          case Measurement run ->
              "%-30s %11s %11s %12s"
                  .formatted(
                      point.name(),
                      Sizes.format(run.bytes("device")),
                      Sizes.format(run.sentBytes()),
                      Table.millis(run.seconds().median()));
          case RunResult.Missed(RunResult.Status status, String reason) ->
              "%-30s %s: %s".formatted(point.name(), status, reason);
        });
    return outcome;
  }
}
