package io.zero4j.sharding.optim;

import io.zero4j.runtime.host.Workers;

/**
 * A rule that a caller wrote in Java, and that has no kernel. It is given whole ranges of a shard,
 * which may end in padding, and must treat each element by itself.
 */
public record HostRule(int moments, Body body) implements UpdateRule {
  /** Updates a range. */
  @FunctionalInterface
  public interface Body {
    /** {@code factor} turns the summed gradients into those that the rule is to see. */
    void run(float factor, Update.State state, Workers workers);
  }

  /** The optimizer's rule where every group has a {@link GroupRule}, with at most these moments. */
  public static HostRule perGroup(int moments) {
    return new HostRule(
        moments,
        (_, _, _) -> {
          throw new IllegalStateException("a parameter group has no rule of its own");
        });
  }

  @Override
  public double[] coefficients(long update, double learningRate, double weightDecay) {
    return new double[0];
  }

  @Override
  public void apply(
      float[] coefficients, float[] gradients, float[] weights, float[][] moments, int count) {
    throw new IllegalStateException("a host rule takes whole ranges, through Update");
  }

  @Override
  public String toString() {
    return "the caller's rules, with " + moments + " moment(s)";
  }
}
