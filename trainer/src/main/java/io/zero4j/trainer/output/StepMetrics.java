package io.zero4j.trainer.output;

import java.util.List;

/**
 * The figures of one optimizer step.
 *
 * @param step counted from 1
 * @param loss the mean over the global batch, before the update
 * @param gradientNorm before clipping
 * @param millis the wall time since the step before ended
 * @param tokens in the global batch, without padding
 * @param padding its share of the global batch
 * @param expertImbalance for each layer with experts, its busiest one's tokens over the mean
 */
public record StepMetrics(
    long step,
    double loss,
    double gradientNorm,
    double learningRate,
    boolean skipped,
    double millis,
    long tokens,
    double padding,
    List<Double> expertImbalance) {
  public double tokensPerSecond() {
    return tokens * 1000.0 / millis;
  }
}
