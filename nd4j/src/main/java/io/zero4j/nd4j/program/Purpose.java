package io.zero4j.nd4j.program;

/** What a graph computes. */
public enum Purpose {
  /** The loss, for backward. */
  TRAINING,
  /** The loss, as in inference. */
  SCORE,
  OUTPUT,
  /** The outputs, with recurrent layers going on from a given state. */
  TIME_STEP;

  /** Whether the result is a loss. */
  public boolean scores() {
    return this == TRAINING || this == SCORE;
  }
}
