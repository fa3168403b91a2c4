package io.zero4j.sharding.optim;

/** Stochastic gradient descent with PyTorch's momentum. Decay joins the gradient. */
public record Sgd(double momentum, double dampening, boolean nesterov) implements UpdateRule {
  @Override
  public int moments() {
    return momentum == 0 ? 0 : 1;
  }

  @Override
  public double[] coefficients(long update, double learningRate, double weightDecay) {
    double intake = update == 1 || momentum == 0 ? 1 : 1 - dampening;
    return new double[] {
      weightDecay,
      momentum,
      intake,
      nesterov ? learningRate : 0,
      nesterov ? learningRate * momentum : learningRate
    };
  }

  @Override
  public void apply(
      float[] coefficients, float[] gradients, float[] weights, float[][] moments, int count) {
    float[] first = moments[0];
    float decay = coefficients[0];
    float keep = coefficients[1];
    float intake = coefficients[2];
    float gradientStep = coefficients[3];
    float velocityStep = coefficients[4];
    for (int i = 0; i < count; i++) {
      float gradient = gradients[i] + decay * weights[i];
      first[i] = keep * first[i] + intake * gradient;
      weights[i] -= gradientStep * gradient + velocityStep * first[i];
    }
  }
}
