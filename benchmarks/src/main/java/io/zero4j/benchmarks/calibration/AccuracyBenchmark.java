package io.zero4j.benchmarks.calibration;

import io.zero4j.benchmarks.Benchmark;
import io.zero4j.benchmarks.report.Results;
import io.zero4j.benchmarks.sweep.Jobs;
import io.zero4j.benchmarks.sweep.Measurement;
import io.zero4j.benchmarks.sweep.RunOptions;
import io.zero4j.benchmarks.sweep.Runner;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.output.JsonText;
import io.zero4j.trainer.output.Table;
import io.zero4j.trainer.plan.Plan;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.time.ClusterFit;
import io.zero4j.trainer.plan.time.RunTrace;
import io.zero4j.trainer.plan.time.StepProfile;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/**
 * {@code zero4j bench accuracy}. It exits with 1 if a prediction is off by more than is promised.
 */
@Command(
    name = "accuracy",
    description = "Fits the time model to this machine, and checks it on other models.",
    footer = {
      "  zero4j bench accuracy --cluster h200",
      "  zero4j bench accuracy --device cpu --ranks 2 --launcher \"mpirun -np {ranks}\""
    })
public final class AccuracyBenchmark extends Benchmark {
  private static final double GPU_TOLERANCE = 0.10;
  private static final double CPU_TOLERANCE = 0.25;

  /** Where ranks fill all cores, the JIT takes a share of them for about a hundred steps. */
  private static final Runner.Steps ON_CPU = new Runner.Steps(100, 30);

  /** A shared machine's speed drifts, so the ops are timed again among the cases. */
  private static final int CASES_PER_TRACE = 2;

  @Mixin private RunOptions options = new RunOptions();

  @Option(
      names = "--cluster",
      paramLabel = "NAME|FILE",
      description = "Checks this cluster as it is, and fits nothing.")
  private @Nullable String clusterName;

  private record Case(String name, Map<String, Object> job) {}

  @Override
  public Integer call() {
    Runner runner = options.runner("accuracy", 2, ON_CPU);
    boolean gpu = runner.isGpu();
    Cluster base = clusterName == null ? links(runner) : Cluster.named(clusterName);
    if (base.isGpu() != gpu) {
      throw new BadInputException(
          "the cluster " + base.name() + " is for another device: name another");
    }
    Runner.Point probe = runner.point("op rates", probe(gpu));
    List<Measurement> probes = new ArrayList<>();
    Map<Runner.Point, Measurement> runs = new LinkedHashMap<>();
    for (Case each : cases(gpu)) {
      if (clusterName == null && runs.size() % CASES_PER_TRACE == 0) {
        say("Timing the ops");
        probes.add(runner.run(probe).orThrow());
      }
      say("Running " + each.name());
      Runner.Point point = runner.point(each.name(), each.job());
      runs.put(point, runner.run(point).orThrow());
    }
    Cluster cluster = probes.isEmpty() ? base : fit(runner, base, probe, probes);
    return compare(runner, cluster, runs) ? 0 : 1;
  }

  /** Prints each run beside its prediction, and returns whether all are close enough. */
  private boolean compare(Runner runner, Cluster cluster, Map<Runner.Point, Measurement> runs) {
    double tolerance = runner.isGpu() ? GPU_TOLERANCE : CPU_TOLERANCE;
    Results results =
        new Results(
            runner.folder(), "accuracy", Map.of("cluster", cluster.name(), "tolerance", tolerance));
    Table table = new Table("Job", "measured", "predicted", "error", "predicted in collectives");
    boolean allWithin = true;
    for (Map.Entry<Runner.Point, Measurement> each : runs.entrySet()) {
      Runner.Point point = each.getKey();
      Measurement run = each.getValue();
      StepProfile predicted = Plan.of(runner.job(point), cluster).prediction().step();
      double error = predicted.seconds() / run.seconds().median() - 1;
      allWithin &= Math.abs(error) <= tolerance;
      Map<String, Object> row = new LinkedHashMap<>(Map.of("job", point.name()));
      row.put("predicted_step_ms", 1e3 * predicted.seconds());
      row.put("error", error);
      row.putAll(run.row());
      results.add(row);
      table.row(
          point.name(),
          Table.millis(run.seconds().median()),
          Table.millis(predicted.seconds()),
          String.format(Locale.ROOT, "%+.1f%%", 100 * error),
          Table.millis(predicted.communication()));
    }
    say(table);
    say(
        (allWithin ? "All are" : "NOT all are")
            + " within "
            + Table.percent(tolerance)
            + ". The rows are in "
            + runner.folder());
    return allWithin;
  }

  private Cluster links(Runner runner) {
    if (runner.ranks() == 1) {
      return Cluster.standard(runner.isGpu());
    }
    say("Fitting the links to collectives alone");
    return runner.collectives("--min-size", "16KiB");
  }

  /** A traced model that is not among the cases. */
  private static Map<String, Object> probe(boolean gpu) {
    Map<String, Object> job = gpu ? Jobs.preset("gpt2-124m", 32) : Jobs.gpt2(320, 3, 64, 3);
    job.put("runtime.trace", true);
    job.put("zero_optimization.stage", 0);
    job.put("zero_optimization.overlap_comm", false);
    return job;
  }

  private static Cluster fit(
      Runner runner, Cluster linked, Runner.Point probe, List<Measurement> runs) {
    Cluster fitted =
        ClusterFit.ops(linked, runs.stream().map(run -> new RunTrace(run.folder())).toList());
    if (runner.ranks() > 1) {
      fitted =
          ClusterFit.pace(
              fitted,
              Plan.of(runner.job(probe), fitted).prediction().step(),
              runs.stream().mapToDouble(run -> run.seconds().median()).average().orElseThrow());
    }
    Path file = runner.folder().resolve("cluster.json");
    JsonText.save(file, fitted.json());
    return Cluster.named(file.toString());
  }

  private static List<Case> cases(boolean gpu) {
    if (gpu) {
      Map<String, Object> wide = Jobs.gpt2(2048, 16, 1024, 8);
      wide.put("bf16.enabled", true);
      return List.of(
          new Case("gpt2-774m, batch 8", Jobs.preset("gpt2-774m", 8)),
          new Case("llama-1b, batch 8", Jobs.preset("llama-1b", 8)),
          new Case("GPT-2 2048 x 16, batch 8", wide));
    }
    return List.of(
        onCpu(256, 6, 4, 0),
        onCpu(384, 4, 2, 1),
        onCpu(256, 8, 2, 2),
        onCpu(384, 4, 4, 3),
        onCpu(256, 8, 1, 3));
  }

  private static Case onCpu(int width, int layers, int batch, int stage) {
    Map<String, Object> job = Jobs.gpt2(width, layers, 64, batch);
    job.put("zero_optimization.stage", stage);
    return new Case(
        "GPT-2 %d x %d, batch %d, stage %d".formatted(width, layers, batch, stage), job);
  }
}
