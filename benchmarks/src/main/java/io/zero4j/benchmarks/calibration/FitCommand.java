package io.zero4j.benchmarks.calibration;

import io.zero4j.benchmarks.Benchmark;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.time.ClusterFit;
import io.zero4j.trainer.plan.time.RunTrace;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code zero4j bench fit}. */
@Command(
    name = "fit",
    description = "Prints a cluster file whose op rates are fitted to traces of runs.",
    footer = {"  zero4j bench fit runs/traced --cluster h100 > mine.json"})
public final class FitCommand extends Benchmark {
  @Parameters(
      paramLabel = "RUN",
      arity = "1..*",
      description = "Runs with runtime.trace, or their trace.json. See docs/planning.md.")
  private List<Path> runs = new ArrayList<>();

  @Option(
      names = "--cluster",
      required = true,
      paramLabel = "NAME|FILE",
      description = "Gives the figures that are not fitted.")
  private String clusterName = "";

  @Override
  public Integer call() {
    Cluster base = Cluster.named(clusterName);
    List<RunTrace> traces = runs.stream().map(RunTrace::new).toList();
    if (traces.stream().anyMatch(RunTrace::overlapsCompute)) {
      throw new BadInputException(
          "ops ran at once in a trace, so the rates would be too low: trace with --ranks 1, zero_optimization.stage=0 and zero_optimization.overlap_comm=false");
    }
    say(ClusterFit.ops(base, traces).json());
    return 0;
  }
}
