package io.zero4j.sharding.optim;

/** Lion, which steps by the sign of its momentum. Decay shrinks the weights. */
public record Lion(double beta1, double beta2) implements UpdateRule {
  @Override
  public int moments() {
    return 1;
  }

  @Override
  public double[] coefficients(long update, double learningRate, double weightDecay) {
    return new double[] {learningRate * weightDecay, 1 - beta1, 1 - beta2, learningRate};
  }

  @Override
  public void apply(
      float[] coefficients, float[] gradients, float[] weights, float[][] moments, int count) {
    float[] first = moments[0];
    float shrink = coefficients[0];
    float pull1 = coefficients[1];
    float pull2 = coefficients[2];
    float learningRate = coefficients[3];
    for (int i = 0; i < count; i++) {
      float gap = gradients[i] - first[i];
      weights[i] -= shrink * weights[i] + learningRate * Math.signum(first[i] + pull1 * gap);
      first[i] += pull2 * gap;
    }
  }
}
