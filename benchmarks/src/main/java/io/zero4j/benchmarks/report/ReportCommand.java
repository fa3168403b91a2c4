package io.zero4j.benchmarks.report;

import java.nio.file.Path;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** {@code zero4j bench report}. */
@Command(name = "report", description = "Plots a folder of results as one HTML page.")
public final class ReportCommand implements Callable<Integer> {
  @Parameters(paramLabel = "DIR", description = "The output of tradeoff or collectives.")
  private Path folder = Path.of("");

  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  @Override
  public Integer call() {
    spec.commandLine().getOut().println("The report is " + ReportPage.write(folder));
    return 0;
  }
}
