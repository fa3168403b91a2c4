package io.zero4j.benchmarks.model;

import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.time.Fitting;
import io.zero4j.trainer.plan.time.Trace;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** {@code zero4j bench fit}. */
@Command(
    name = "fit",
    description = "Prints a cluster file whose op rates are fitted to traces of runs.")
public final class FitCommand implements Callable<Integer> {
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

  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  @Override
  public Integer call() {
    PrintWriter out = spec.commandLine().getOut();
    out.print(
        Fitting.ops(Cluster.named(clusterName), runs.stream().map(Trace::new).toList()).json());
    out.flush();
    return 0;
  }
}
