package io.zero4j.nd4j.samediff;

import org.nd4j.autodiff.samediff.SameDiff;

/**
 * Whether SameDiff's loops still run on this thread. They cannot take an empty batch, and tell no
 * listener when they throw; a later loop from which empty batches stayed hidden would lose turns.
 */
final class SameDiffLoops {
  private SameDiffLoops() {}

  /** {@code fit} is synchronized, and its validation runs within it. */
  static boolean isFitting(SameDiff graph) {
    return Thread.holdsLock(graph);
  }

  /**
   * Asked only at an empty batch. {@code evaluate} and {@code output} hold no lock and clean
   * nothing up, so only the stack tells one that runs from one that has thrown.
   */
  static boolean isEvaluating() {
    return StackWalker.getInstance()
        .walk(
            frames ->
                frames.anyMatch(frame -> frame.getClassName().equals(SameDiff.class.getName())));
  }
}
