package io.zero4j.sharding.optim;

import java.util.List;

/** A bound that a parameter is put back within after each update, with DL4J's arithmetic. */
public sealed interface WeightConstraint {
  /** Negative weights become zero. */
  record NonNegative() implements WeightConstraint {}

  /**
   * Each slice of norm {@code n} is multiplied by {@code rate * clamp(n, min, max) / (n + epsilon)
   * + (1 - rate) * (n + epsilon)}, and then once more by the same of its new norm, since DL4J
   * applies a constraint twice.
   *
   * @param summed for each axis of the parameter, whether the norm runs along it
   */
  record Norm(List<Boolean> summed, float min, float max, float rate, float epsilon)
      implements WeightConstraint {
    /** What a slice of this norm is multiplied by in all. */
    public float factor(float norm) {
      float once = once(norm);
      return once * once(norm * once);
    }

    private float once(float norm) {
      float padded = norm + epsilon;
      return padded == 0
          ? 1
          : rate * Math.min(Math.max(norm, min), max) / padded + (1 - rate) * padded;
    }
  }
}
