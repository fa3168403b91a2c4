package io.zero4j.sharding.optim;

/**
 * Updates one parameter group in place of the optimizer, for a caller that brings its own
 * arithmetic. It runs on the CPU device only, and is known by identity; {@link Object#toString}
 * must be the same on every rank.
 */
public interface GroupRule {
  /** Whether the group's gradients count in the global norm. Running statistics do not. */
  boolean countsInNorm();

  /**
   * The update of the step that ended last. It is asked for on the rank's thread and runs later on
   * another, so it must not depend on anything that changes.
   */
  HostRule latest();
}
