package io.zero4j.trainer.job;

import io.zero4j.config.Job;
import io.zero4j.trainer.data.ModelCodec;
import io.zero4j.trainer.data.TextCodec;
import io.zero4j.trainer.output.Plot;
import io.zero4j.trainer.output.StepMetrics;
import io.zero4j.trainer.output.TerminalText;
import java.util.Arrays;
import java.util.Optional;

/**
 * What a run does beside its steps: the log, held-out losses, the plot and a generated sample. All
 * ranks make the same calls, and rank 0 alone writes and speaks.
 */
final class RunReporter {
  private final TrainingRun run;
  private final Job job;
  private final RankTrainer trainer;
  private final Optional<StepLogger> stepLogger;
  private final int steps;
  private final int stepsPerEvaluation;

  /**
   * Starts after {@code stepsDone}. A new run begins with the held-out loss of its first weights.
   */
  RunReporter(
      TrainingRun run, Optional<StepLogger> stepLogger, RankTrainer trainer, long stepsDone) {
    this.run = run;
    this.trainer = trainer;
    job = run.job().config().job();
    this.stepLogger = stepLogger;
    steps = job.train().steps();
    stepsPerEvaluation = job.data().heldOut().every().orElse(steps);
    if (stepsDone == 0) {
      evaluate(0);
    }
  }

  void after(StepMetrics metrics) {
    stepLogger.ifPresent(open -> open.add(metrics, trainer.lossScale()));
    if (evaluatesAfter(metrics.step())) {
      evaluate(metrics.step());
    }
  }

  boolean evaluatesAfter(long step) {
    return step % stepsPerEvaluation == 0 || step == steps;
  }

  private void evaluate(long step) {
    run.samples()
        .heldOut()
        .map(rows -> trainer.evaluate(rows, step))
        .ifPresent(held -> stepLogger.ifPresent(open -> open.add(held)));
  }

  /** Returns when the log of the steps so far is on the disk. */
  void sync() {
    stepLogger.ifPresent(StepLogger::sync);
  }

  /** Draws the plot, and shows what the model now writes. */
  void finish() {
    if (stepLogger.isPresent()) {
      Plot.write(run.output(), steps);
    }
    if (job.sample().tokens() > 0) {
      run.samples().codec().ifPresent(this::sample);
    }
  }

  private void sample(TextCodec codec) {
    int[] prompt =
        job.sample()
            .prompt()
            .map(
                text ->
                    Arrays.stream(codec.prompt(text))
                        .filter(id -> id < run.job().model().vocabulary())
                        .toArray())
            .filter(ids -> ids.length > 0)
            .orElseGet(() -> run.samples().heldOut().orElse(run.samples().rows()).opening(0));
    int[] ids =
        trainer.generate(
            prompt,
            job.sample().tokens(),
            ModelCodec.stops(codec, run.samples().tokenizerAssets(), run.job().model()));
    if (stepLogger.isEmpty()) {
      return;
    }
    String opening = codec.decode(prompt);
    String continuation = codec.textAfter(prompt, ids);
    run.output().write(run.output().sample(), opening + continuation + "\n");
    run.console().printf("%nPrompt:    %s%nGenerated: %s%n", shown(opening), shown(continuation));
    run.console().flush();
  }

  /** Indented, and with nothing that a terminal would obey. */
  private static String shown(String text) {
    return TerminalText.inert(text).replace("\n", "\n           ");
  }
}
