package io.zero4j.sharding;

/**
 * How an optimizer step went, the same on every rank. The step may still be running: the first call
 * of any method but {@link #step} waits for it, and throws if it failed.
 */
public interface StepResult {
  /** The step's number, from 1. Skipped steps count. */
  long step();

  /**
   * The mean loss over all micro-batches and ranks, before the update; NaN where none was reported.
   */
  double loss();

  /** The global norm of the mean gradient, after unscaling and before clipping. */
  double gradientNorm();

  /** The learning rate of the default parameter group. */
  double learningRate();

  /** The loss scale that this step's backward used. */
  double lossScale();

  /** Whether the update was left out, because a gradient was not finite or nothing was counted. */
  boolean skipped();
}
