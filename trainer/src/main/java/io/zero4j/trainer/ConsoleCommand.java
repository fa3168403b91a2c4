package io.zero4j.trainer;

import io.zero4j.runtime.Internal;
import java.io.PrintWriter;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

/** A command that returns its exit status. Its {@code footer} holds examples. */
@Internal
@Command(footerHeading = "%nExamples:%n")
public abstract class ConsoleCommand implements Callable<Integer> {
  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  /** Standard output, for the command's result. */
  protected final PrintWriter out() {
    return spec.commandLine().getOut();
  }

  /** Standard error, for progress and notes. */
  protected final PrintWriter err() {
    return spec.commandLine().getErr();
  }

  /** The command line that started this process. */
  protected final List<String> originalArguments() {
    return spec.root().commandLine().getParseResult().originalArgs();
  }

  /** {@code zero4j} itself. */
  protected final CommandSpec root() {
    return spec.root();
  }
}
