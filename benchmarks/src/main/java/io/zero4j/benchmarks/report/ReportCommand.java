package io.zero4j.benchmarks.report;

import io.zero4j.benchmarks.Benchmark;
import java.nio.file.Path;
import picocli.CommandLine.Command;
import picocli.CommandLine.Parameters;

/** {@code zero4j bench report}. */
@Command(
    name = "report",
    description = "Plots a folder of results as one HTML page.",
    footer = {"  zero4j bench report runs/tradeoff"})
public final class ReportCommand extends Benchmark {
  @Parameters(paramLabel = "DIR", description = "The output of tradeoff or collectives.")
  private Path folder = Path.of("");

  @Override
  public Integer call() {
    say("The report is " + ReportPage.write(folder));
    return 0;
  }
}
