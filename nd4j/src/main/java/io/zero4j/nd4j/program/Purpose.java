package io.zero4j.nd4j.program;

/** What a graph computes. */
public enum Purpose {
  /** The loss, for backward. */
  TRAINING,
  /** The loss, as in inference. */
  SCORE,
  OUTPUT
}
