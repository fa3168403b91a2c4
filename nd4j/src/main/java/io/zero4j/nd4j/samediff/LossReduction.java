package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.Averaging;

/**
 * How the losses and gradients of a step's batches make those of one batch.
 *
 * @param averaging that of the losses
 * @param averagesGradients whether gradients are weighed in the same way, or just summed
 */
record LossReduction(Averaging averaging, boolean averagesGradients) {
  /** Treats losses and gradients alike. */
  static LossReduction of(Averaging averaging) {
    return new LossReduction(averaging, !averaging.equals(Averaging.NONE));
  }

  boolean averagesLosses() {
    return !averaging.equals(Averaging.NONE);
  }
}
