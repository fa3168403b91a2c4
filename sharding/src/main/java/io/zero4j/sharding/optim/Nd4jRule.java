package io.zero4j.sharding.optim;

/**
 * ND4J's updaters, with what DL4J does around them: it bounds each gradient, adds l1 and l2, runs
 * the updater, and adds weight decay to the update. The moments are in the order of ND4J's state.
 *
 * <p>The coefficients come from a {@link GroupRule}: the bound, l1, l2, the decay, the step size
 * with any bias correction, two betas and epsilon. Nesterovs takes the sign of its update in place
 * of a second beta.
 */
public enum Nd4jRule implements UpdateRule {
  SGD(0),
  NESTEROVS(1),
  ADAGRAD(1),
  RMSPROP(1),
  ADADELTA(2),
  ADAM(2),
  ADAMAX(2),
  NADAM(2),
  AMSGRAD(3);

  private final int moments;

  Nd4jRule(int moments) {
    this.moments = moments;
  }

  @Override
  public int moments() {
    return moments;
  }

  @Override
  public String kernelName() {
    return "Nd4jRule<" + name() + ">";
  }

  @Override
  public double[] coefficients(long update, double learningRate, double weightDecay) {
    throw new IllegalStateException("the coefficients of " + this + " come from a group's rule");
  }

  @Override
  public void apply(
      float[] coefficients, float[] gradients, float[] weights, float[][] state, int count) {
    regularize(coefficients, gradients, weights, count);
    switch (this) {
      case SGD, NESTEROVS, ADAGRAD, RMSPROP, ADADELTA ->
          withoutMean(coefficients, gradients, state, count);
      case ADAM, ADAMAX, NADAM, AMSGRAD -> withMean(coefficients, gradients, state, count);
    }
    decay(coefficients, gradients, weights, count);
  }

  /** What comes before the updater. */
  public static void regularize(
      float[] coefficients, float[] gradients, float[] weights, int count) {
    float bound = coefficients[0];
    float l1 = coefficients[1];
    float l2 = coefficients[2];
    for (int i = 0; i < count && bound < Float.POSITIVE_INFINITY; i++) {
      gradients[i] = Math.max(-bound, Math.min(bound, gradients[i]));
    }
    if (l1 != 0 || l2 != 0) {
      for (int i = 0; i < count; i++) {
        gradients[i] += l1 * Math.signum(weights[i]) + l2 * weights[i];
      }
    }
  }

  /** What comes after it. */
  public static void decay(float[] coefficients, float[] updates, float[] weights, int count) {
    float decay = coefficients[3];
    for (int i = 0; i < count; i++) {
      weights[i] -= updates[i] + decay * weights[i];
    }
  }

  /** Overwrites the gradients with the update. */
  private void withoutMean(float[] coefficients, float[] values, float[][] state, int count) {
    float learningRate = coefficients[4];
    float beta = coefficients[5];
    float epsilon = coefficients[7];
    float[] first = state[0];
    float[] second = state[1];
    switch (this) {
      case NESTEROVS -> {
        float sign = coefficients[6];
        for (int i = 0; i < count; i++) {
          float kept = beta * first[i];
          first[i] = kept - learningRate * values[i];
          values[i] = sign * (kept - (1 + beta) * first[i]);
        }
      }
      case ADAGRAD, RMSPROP -> {
        float keep = this == ADAGRAD ? 1 : beta;
        float take = this == ADAGRAD ? 1 : 1 - beta;
        for (int i = 0; i < count; i++) {
          first[i] = keep * first[i] + take * values[i] * values[i];
          values[i] = learningRate * values[i] / (root(first[i]) + epsilon);
        }
      }
      case ADADELTA -> {
        for (int i = 0; i < count; i++) {
          first[i] = beta * first[i] + (1 - beta) * values[i] * values[i];
          float step = values[i] * root(second[i] + epsilon) / root(first[i] + epsilon);
          second[i] = beta * second[i] + (1 - beta) * step * step;
          values[i] = learningRate * step;
        }
      }
      default -> {
        for (int i = 0; i < count; i++) {
          values[i] *= learningRate;
        }
      }
    }
  }

  /** The same for Adam and its kin, whose first moment is the mean of the gradients. */
  private void withMean(float[] coefficients, float[] values, float[][] state, int count) {
    float learningRate = coefficients[4];
    float beta1 = coefficients[5];
    float beta2 = coefficients[6];
    float epsilon = coefficients[7];
    float[] first = state[0];
    float[] second = state[1];
    for (int i = 0; i < count; i++) {
      first[i] = beta1 * first[i] + (1 - beta1) * values[i];
    }
    if (this == ADAMAX) {
      for (int i = 0; i < count; i++) {
        second[i] = Math.max(beta2 * second[i], Math.abs(values[i])) + 1e-32f;
        values[i] = learningRate * first[i] / second[i];
      }
      return;
    }
    for (int i = 0; i < count; i++) {
      second[i] = beta2 * second[i] + (1 - beta2) * values[i] * values[i];
    }
    float[] squares = this == AMSGRAD ? state[2] : second;
    for (int i = 0; i < count && this == AMSGRAD; i++) {
      squares[i] = Math.max(squares[i], second[i]);
    }
    float ofMean = this == NADAM ? beta1 : 1;
    for (int i = 0; i < count; i++) {
      float direction = ofMean * first[i] + (1 - ofMean) * values[i];
      values[i] = learningRate * direction / (root(squares[i]) + epsilon);
    }
  }

  private static float root(float value) {
    return (float) Math.sqrt(value);
  }
}
