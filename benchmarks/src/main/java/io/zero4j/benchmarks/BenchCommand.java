package io.zero4j.benchmarks;

import io.zero4j.benchmarks.calibration.AccuracyBenchmark;
import io.zero4j.benchmarks.calibration.CollectivesBenchmark;
import io.zero4j.benchmarks.calibration.FitCommand;
import io.zero4j.benchmarks.peers.PeersBenchmark;
import io.zero4j.benchmarks.report.ReportCommand;
import io.zero4j.benchmarks.sweep.ConfirmCommand;
import io.zero4j.benchmarks.sweep.TradeoffBenchmark;
import io.zero4j.trainer.Subcommand;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

/** {@code zero4j bench}, which only holds the benchmarks. */
@Command(
    name = "bench",
    description = "Measures speed on this machine.",
    footerHeading = "%nExamples:%n",
    footer = {"  zero4j bench tradeoff --quick", "  zero4j bench collectives --help"},
    subcommands = {
      TradeoffBenchmark.class,
      ReportCommand.class,
      ConfirmCommand.class,
      CollectivesBenchmark.class,
      FitCommand.class,
      AccuracyBenchmark.class,
      ProfileBenchmark.class,
      PeersBenchmark.class,
      OptimizerBenchmark.class,
      QuantizeBenchmark.class,
      OverlapBenchmark.class,
      OffloadBenchmark.class,
      NvmeBenchmark.class,
      SaveBenchmark.class,
      SoakBenchmark.class,
    })
public final class BenchCommand implements Subcommand {
  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  @Override
  public Integer call() {
    throw new CommandLine.ParameterException(
        spec.commandLine(), "name a benchmark: " + String.join(", ", spec.subcommands().keySet()));
  }
}
