package io.zero4j.zeroplus.compress;

/**
 * How the all-reduce between replicas is compressed.
 *
 * @param startStep the first compressed step, counted from 1
 */
public record GradientCompression(Method method, long startStep) {
  /** What is sent in place of a matrix. */
  public sealed interface Method {}

  /** PowerSGD: two factors of {@code rank} columns each. */
  public record LowRank(int rank) implements Method {}

  /** Top-K: the share {@code density} of the entries. */
  public record Sparse(double density) implements Method {}
}
