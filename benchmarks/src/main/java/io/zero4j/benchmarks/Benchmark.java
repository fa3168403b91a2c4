package io.zero4j.benchmarks;

import java.io.PrintWriter;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

/** A command under {@code zero4j bench}. Its {@code footer} holds examples. */
@Command(footerHeading = "%nExamples:%n")
public abstract class Benchmark implements Callable<Integer> {
  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  /** Prints whole lines at once, since the next may be minutes away. */
  protected final void say(Object text) {
    PrintWriter out = spec.commandLine().getOut();
    out.println(text.toString().stripTrailing());
    out.flush();
  }

  /** The same for a format, whatever the locale. */
  @SuppressWarnings("AnnotateFormatMethod") // The annotation's library is no dependency.
  protected final void sayFormatted(String format, Object... values) {
    say(String.format(Locale.ROOT, format, values));
  }

  /** The command line that started this process. */
  protected final List<String> words() {
    return spec.root().commandLine().getParseResult().originalArgs();
  }
}
