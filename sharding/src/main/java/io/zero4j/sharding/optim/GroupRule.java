package io.zero4j.sharding.optim;

/**
 * The optimizer of one parameter group, in place of the engine's. It is known by identity, and
 * {@link Object#toString} must be the same on every rank. It may keep fewer moments than the
 * engine's rule, but not more.
 */
public interface GroupRule {
  /** Whether the group's gradients count in the norm that clips. Running statistics do not. */
  boolean countsInNorm();

  /**
   * The rule of the step that is about to end. It runs later and on another thread, so it must not
   * depend on anything that changes. A rule that differs from the last drops captured graphs.
   */
  UpdateRule rule();

  /** The rule's coefficients for the step that is about to end. */
  double[] coefficients();

  /** What becomes of the gradients of the step that is about to end. Its mode never changes. */
  GradientScaling scaling();
}
