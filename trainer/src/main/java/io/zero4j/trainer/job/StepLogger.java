package io.zero4j.trainer.job;

import io.zero4j.trainer.output.HeldOutLoss;
import io.zero4j.trainer.output.MetricsLog;
import io.zero4j.trainer.output.Monitors;
import io.zero4j.trainer.output.StepMetrics;
import io.zero4j.trainer.output.TrainingProgress;
import java.util.Locale;

/** Where rank 0 tells of each step: the log, the monitors and the console. */
final class StepLogger implements AutoCloseable {
  private static final int DEFAULT_STEPS_PER_LINE = 10;

  private final TrainingRun run;
  private final MetricsLog log;
  private final Monitors monitors;
  private final TrainingProgress progress;
  private final AsyncWriter asyncWriter = new AsyncWriter();

  /** Starts after {@code done}, and drops what an earlier run wrote of later steps. */
  StepLogger(TrainingRun run, RunPosition done) {
    this.run = run;
    TrainingJob job = run.job();
    log = run.output().begin(run.start(), done.steps(), run::say);
    try {
      monitors =
          new Monitors(
              job.config().job(), run.output(), job.batch().global(), done.steps(), done.samples());
    } catch (RuntimeException failure) {
      log.close();
      throw failure;
    }
    progress =
        new TrainingProgress(
            run.console(),
            run.terminal(),
            run.steps(),
            job.resolved().stepsPerPrint().orElse(DEFAULT_STEPS_PER_LINE));
  }

  void add(StepMetrics metrics, double lossScale) {
    asyncWriter.write(
        () -> {
          log.append(metrics);
          progress.show(metrics);
          monitors.write(metrics, lossScale);
        });
  }

  void add(HeldOutLoss held) {
    asyncWriter.write(
        () -> {
          monitors.write(held);
          // On a terminal, the line takes the progress bar's place, and the bar moves down.
          run.say(
              String.format(
                  Locale.ROOT,
                  "%sstep %d/%d  held-out loss %.4f  perplexity %.2f",
                  run.terminal() ? "\r\033[K" : "",
                  held.step(),
                  run.steps(),
                  held.loss(),
                  held.perplexity()));
        });
  }

  /** A checkpoint must not outlast the lines of its steps. */
  void sync() {
    asyncWriter.await();
    log.sync();
  }

  @Override
  public void close() {
    try (log;
        progress) {
      asyncWriter.close();
    }
  }
}
