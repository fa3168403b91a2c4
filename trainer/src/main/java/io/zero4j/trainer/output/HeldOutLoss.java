package io.zero4j.trainer.output;

/**
 * The mean loss on held-out data, without dropout.
 *
 * @param step the optimizer steps before it
 * @param tokens that were counted
 */
public record HeldOutLoss(long step, double loss, long tokens) {
  public double perplexity() {
    return Math.exp(loss);
  }
}
