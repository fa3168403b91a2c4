package io.zero4j.benchmarks;

import io.zero4j.trainer.ConsoleCommand;
import java.io.PrintWriter;
import java.util.Locale;

/** A command under {@code zero4j bench}. */
public abstract class Benchmark extends ConsoleCommand {
  /** Prints whole lines at once, since the next may be minutes away. */
  protected final void say(Object text) {
    PrintWriter out = out();
    out.println(text.toString().stripTrailing());
    out.flush();
  }

  /** The same for a format, whatever the locale. */
  @SuppressWarnings("AnnotateFormatMethod") // The annotation's library is no dependency.
  protected final void sayFormatted(String format, Object... values) {
    say(String.format(Locale.ROOT, format, values));
  }
}
