package io.zero4j.trainer.output;

import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Locale;
import java.util.Optional;
import me.tongfei.progressbar.ProgressBar;
import me.tongfei.progressbar.ProgressBarBuilder;
import me.tongfei.progressbar.ProgressBarStyle;
import org.jspecify.annotations.Nullable;

/** Shows loss, speed and time left: as a bar on a terminal, and as plain lines anywhere else. */
public final class TrainingProgress implements AutoCloseable {
  /** The weight of the newest step in the running mean of step times. */
  private static final double SMOOTHING = 0.1;

  private final PrintWriter out;
  private final long steps;
  private final long stepsPerLine;
  private final @Nullable ProgressBar bar;
  private double meanMillis;

  /** Plain lines come for the first step, the last, and every {@code stepsPerLine}. */
  public TrainingProgress(PrintWriter out, boolean terminal, long steps, long stepsPerLine) {
    this.out = out;
    this.steps = steps;
    this.stepsPerLine = stepsPerLine;
    this.bar =
        terminal
            ? new ProgressBarBuilder()
                .setInitialMax(steps)
                .setStyle(ProgressBarStyle.ASCII)
                .setUpdateIntervalMillis(200)
                .setEtaFunction(state -> Optional.of(timeLeft(state.getCurrent())))
                .build()
            : null;
  }

  /** Whether standard error is a terminal. {@link System#console} tells only of the other two. */
  public static boolean errorsGoToTerminal() {
    try {
      String target = Files.readSymbolicLink(Path.of("/proc/self/fd/2")).toString();
      return (target.startsWith("/dev/pts/") || target.startsWith("/dev/tty"))
          && !"dumb".equals(System.getenv("TERM"));
    } catch (IOException e) {
      return false;
    }
  }

  public void show(StepMetrics metrics) {
    long step = metrics.step();
    double millis = average(metrics);
    String figures =
        String.format(
            Locale.ROOT,
            "loss %.4f  %,.0f tokens/s%s",
            metrics.loss(),
            metrics.tokens() * 1000.0 / millis,
            metrics.skipped() ? "  skipped" : "");
    if (bar != null) {
      bar.setExtraMessage(figures).stepTo(step);
    } else if (step == 1 || step == steps || step % stepsPerLine == 0) {
      // The first step holds warm-up work, and foretells nothing.
      String left = step == 1 || step == steps ? "" : "  " + clock(timeLeft(step)) + " left";
      out.println("step " + step + "/" + steps + "  " + figures + left);
      out.flush();
    }
  }

  private synchronized double average(StepMetrics metrics) {
    double weight = Math.max(SMOOTHING, 1.0 / Math.max(1, metrics.step() - 1));
    meanMillis += weight * (metrics.millis() - meanMillis);
    return meanMillis;
  }

  private synchronized Duration timeLeft(long step) {
    return Duration.ofMillis(Math.round(meanMillis * (steps - step)));
  }

  private static String clock(Duration time) {
    return String.format(
        Locale.ROOT, "%d:%02d:%02d", time.toHours(), time.toMinutesPart(), time.toSecondsPart());
  }

  @Override
  public void close() {
    if (bar != null) {
      bar.close();
    }
  }
}
