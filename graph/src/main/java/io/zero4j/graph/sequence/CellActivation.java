package io.zero4j.graph.sequence;

/** The activations inside a recurrent cell. A slope is in terms of the input x and the result y. */
public enum CellActivation {
  TANH("hyperbolic(x)", "1 - y * y"),
  SIGMOID("logistic(x)", "y * (1 - y)"),
  HARD_TANH("x < -1 ? -1 : x > 1 ? 1 : x", "fabsf(x) > 1 ? 0 : 1"),
  HARD_SIGMOID("x < -2.5f ? 0 : x > 2.5f ? 1 : 0.2f * x + 0.5f", "fabsf(x) > 2.5f ? 0 : 0.2f"),
  SOFTSIGN("x / (1 + fabsf(x))", "(1 - fabsf(y)) * (1 - fabsf(y))"),
  RELU("x < 0 ? 0 : x", "x > 0 ? 1 : 0"),
  IDENTITY("x", "1");

  final String cuda;
  final String cudaSlope;

  CellActivation(String cuda, String cudaSlope) {
    this.cuda = cuda;
    this.cudaSlope = cudaSlope;
  }

  float of(float x) {
    return switch (this) {
      case TANH -> (float) Math.tanh(x);
      case SIGMOID -> 1 / (1 + (float) Math.exp(-x));
      case HARD_TANH -> Math.clamp(x, -1, 1);
      case HARD_SIGMOID -> Math.clamp(0.2f * x + 0.5f, 0, 1);
      case SOFTSIGN -> x / (1 + Math.abs(x));
      case RELU -> x < 0 ? 0 : x;
      case IDENTITY -> x;
    };
  }

  float slope(float x, float y) {
    return switch (this) {
      case TANH -> 1 - y * y;
      case SIGMOID -> y * (1 - y);
      case HARD_TANH -> Math.abs(x) > 1 ? 0 : 1;
      case HARD_SIGMOID -> Math.abs(x) > 2.5f ? 0 : 0.2f;
      case SOFTSIGN -> (1 - Math.abs(y)) * (1 - Math.abs(y));
      case RELU -> x > 0 ? 1 : 0;
      case IDENTITY -> 1;
    };
  }
}
