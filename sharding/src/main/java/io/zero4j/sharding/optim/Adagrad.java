package io.zero4j.sharding.optim;

/**
 * Adagrad, as PyTorch has it. Decay joins the gradient.
 *
 * @param initialSum what the sum of squared gradients starts from
 */
public record Adagrad(double epsilon, double rateDecay, double initialSum) implements UpdateRule {
  @Override
  public int moments() {
    return 1;
  }

  @Override
  public double[] coefficients(long update, double learningRate, double weightDecay) {
    return new double[] {
      weightDecay,
      update == 1 ? initialSum : 0,
      learningRate / (1 + (update - 1) * rateDecay),
      epsilon
    };
  }

  @Override
  public void apply(
      float[] coefficients, float[] gradients, float[] weights, float[][] moments, int count) {
    float[] first = moments[0];
    float decay = coefficients[0];
    float start = coefficients[1];
    float learningRate = coefficients[2];
    float floor = coefficients[3];
    for (int i = 0; i < count; i++) {
      float gradient = gradients[i] + decay * weights[i];
      first[i] += start + gradient * gradient;
      weights[i] -= learningRate * gradient / ((float) Math.sqrt(first[i]) + floor);
    }
  }
}
