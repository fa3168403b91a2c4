package io.zero4j.benchmarks.calibration;

import io.zero4j.benchmarks.Benchmark;
import io.zero4j.benchmarks.report.Machine;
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
import io.zero4j.trainer.plan.time.Fitting;
import io.zero4j.trainer.plan.time.StepProfile;
import io.zero4j.trainer.plan.time.Trace;
import java.nio.file.Path;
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
    Cluster cluster = clusterName == null ? fit(runner) : Cluster.named(clusterName);
    if (cluster.isGpu() != gpu) {
      throw new BadInputException(
          "the cluster " + cluster.name() + " is for another device: name another");
    }
    double tolerance = gpu ? GPU_TOLERANCE : CPU_TOLERANCE;
    Results results =
        new Results(
            runner.folder(), "accuracy", Map.of("cluster", cluster.name(), "tolerance", tolerance));
    Table table =
        new Table("Job", "measured", "predicted", "error", "predicted in collectives", "load");
    boolean allWithin = true;
    for (Case each : cases(gpu)) {
      say("Running " + each.name());
      Runner.Point point = runner.point(each.name(), each.job());
      Measurement run = runner.run(point).orThrow();
      StepProfile predicted = Plan.of(runner.job(point), cluster).prediction().step();
      double error = predicted.seconds() / run.seconds().median() - 1;
      allWithin &= Math.abs(error) <= tolerance;
      Map<String, Object> row = new LinkedHashMap<>(Map.of("job", each.name()));
      row.put("predicted_step_ms", 1e3 * predicted.seconds());
      row.put("error", error);
      row.putAll(run.row());
      results.add(row);
      table.row(
          each.name(),
          Table.millis(run.seconds().median()),
          Table.millis(predicted.seconds()),
          String.format(Locale.ROOT, "%+.1f%%", 100 * error),
          Table.millis(predicted.communication()),
          Machine.load());
    }
    say(table);
    say(
        (allWithin ? "All are" : "NOT all are")
            + " within "
            + Table.percent(tolerance)
            + ". The rows are in "
            + runner.folder());
    return allWithin ? 0 : 1;
  }

  /** Links come from collectives alone, and op rates from a model that is not among the cases. */
  private Cluster fit(Runner runner) {
    say("Fitting the links and the op rates");
    Cluster linked =
        runner.ranks() > 1
            ? runner.collectives("--min-size", "16KiB")
            : Cluster.standard(runner.isGpu());
    Map<String, Object> job =
        runner.isGpu() ? Jobs.preset("gpt2-124m", 32) : Jobs.gpt2(320, 3, 64, 3);
    job.put("runtime.trace", true);
    job.put("zero_optimization.stage", 0);
    job.put("zero_optimization.overlap_comm", false);
    Measurement traced = runner.run(runner.point("op rates", job)).orThrow();
    Path file = runner.folder().resolve("cluster.json");
    JsonText.save(file, Fitting.ops(linked, List.of(new Trace(traced.folder()))).json());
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
