package io.zero4j.trainer;

import io.zero4j.trainer.output.StepMetrics;

/**
 * One optimizer step, as {@code metrics.jsonl} has it.
 *
 * @param step counted from 1 over the whole run
 * @param loss the mean over the global batch, before the update
 * @param gradientNorm before clipping
 * @param skipped whether the update was left out for gradients that are not finite
 * @param tokensPerSecond of all ranks, without padding
 */
public record TrainingStep(
    long step,
    double loss,
    double gradientNorm,
    double learningRate,
    boolean skipped,
    double tokensPerSecond) {
  static TrainingStep of(StepMetrics metrics) {
    return new TrainingStep(
        metrics.step(),
        metrics.loss(),
        metrics.gradientNorm(),
        metrics.learningRate(),
        metrics.skipped(),
        metrics.tokensPerSecond());
  }
}
