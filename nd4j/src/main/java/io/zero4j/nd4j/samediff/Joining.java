package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.Averaging;
import java.util.Optional;

/**
 * How the losses and gradients of a step's batches make those of one batch.
 *
 * @param averaging that of the losses
 * @param averagesGradients whether gradients are weighed in the same way, or just summed
 * @param warning what was assumed, for the user
 */
record Joining(Averaging averaging, boolean averagesGradients, Optional<String> warning) {
  /** Treats losses and gradients alike. */
  static Joining of(Averaging averaging) {
    return new Joining(averaging, !averaging.equals(Averaging.NONE), Optional.empty());
  }

  boolean averagesLosses() {
    return !averaging.equals(Averaging.NONE);
  }
}
