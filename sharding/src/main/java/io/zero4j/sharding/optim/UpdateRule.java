package io.zero4j.sharding.optim;

/**
 * The arithmetic of an optimizer on one element, with a twin of the same name in {@code update.cu}.
 * Whatever changes from step to step reaches it as coefficients in device memory, so that a
 * replayed update is right.
 */
public sealed interface UpdateRule permits Adam, Sgd, Lion, Adagrad, Nd4jRule, HostRule {
  /** The length of a rule's coefficients. */
  int COEFFICIENTS = 8;

  /** The most moments that a rule with a kernel has. */
  int MOST_MOMENTS = 3;

  /** Its twin in {@code update.cu}. */
  default String kernelName() {
    return getClass().getSimpleName();
  }

  /** The number of values that it keeps for each weight. They start at zero. */
  int moments();

  /** The coefficients of applied update number {@code update}, from 1. */
  double[] coefficients(long update, double learningRate, double weightDecay);

  /** Updates {@code count} weights and their moments. */
  void apply(
      float[] coefficients, float[] gradients, float[] weights, float[][] moments, int count);
}
