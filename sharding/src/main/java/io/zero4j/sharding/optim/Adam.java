package io.zero4j.sharding.optim;

/**
 * Adam and AdamW.
 *
 * @param momentum beta1, for each update
 * @param decoupled whether decay shrinks the weights (AdamW) instead of joining the gradient
 */
public record Adam(
    LearningRateSchedule momentum,
    double beta2,
    double epsilon,
    boolean decoupled,
    boolean biasCorrection)
    implements UpdateRule {
  /** With a constant beta1. */
  public Adam(
      double beta1, double beta2, double epsilon, boolean decoupled, boolean biasCorrection) {
    this(new LearningRateSchedule.Constant(beta1), beta2, epsilon, decoupled, biasCorrection);
  }

  @Override
  public int moments() {
    return 2;
  }

  @Override
  public double[] coefficients(long update, double learningRate, double weightDecay) {
    double beta1 = momentum.at(update);
    double correction1 = biasCorrection ? 1 - Math.pow(beta1, (double) update) : 1;
    double rootCorrection2 = biasCorrection ? Math.sqrt(1 - Math.pow(beta2, (double) update)) : 1;
    return new double[] {
      decoupled ? 0 : weightDecay,
      decoupled ? learningRate * weightDecay : 0,
      1 - beta1,
      1 - beta2,
      learningRate * rootCorrection2 / correction1,
      epsilon * rootCorrection2
    };
  }

  @Override
  public void apply(
      float[] coefficients, float[] gradients, float[] weights, float[][] moments, int count) {
    float[] first = moments[0];
    float[] second = moments[1];
    float coupledDecay = coefficients[0];
    float shrink = coefficients[1];
    float pull1 = coefficients[2];
    float pull2 = coefficients[3];
    float stepSize = coefficients[4];
    float floor = coefficients[5];
    // Two loops, because the JIT vectorizes only short ones.
    for (int i = 0; i < count; i++) {
      float gradient = gradients[i] + coupledDecay * weights[i];
      first[i] += pull1 * (gradient - first[i]);
      second[i] += pull2 * (gradient * gradient - second[i]);
    }
    for (int i = 0; i < count; i++) {
      weights[i] -=
          shrink * weights[i] + stepSize * first[i] / ((float) Math.sqrt(second[i]) + floor);
    }
  }
}
