package io.zero4j.graph.op;

import io.zero4j.runtime.op.Kernel;

/**
 * An activation of single numbers, in Java and as CUDA text. The formulas are ND4J's.
 *
 * @param parameter the slope, cap, threshold or scale of a kind that has one
 */
public record Nonlinearity(Kind kind, float parameter) {
  public static final Nonlinearity IDENTITY = of(Kind.IDENTITY);

  private static final float SELU_ALPHA = 1.6732632f;
  private static final float SELU_SCALE = 1.050701f;

  /** In the CUDA text, {@code x} is the input and {@code p} the parameter. */
  public enum Kind {
    IDENTITY("x", "1"),
    RELU("x < 0 ? 0 : x", "x > 0"),
    LEAKY_RELU("x < 0 ? p * x : x", "x < 0 ? p : 1"),
    CAPPED_RELU("x < 0 ? 0 : x > p ? p : x", "x > 0 && x < p"),
    THRESHOLDED_RELU("x > p ? x : 0", "x > p"),
    /** ND4J leaves the scale out of its slope. */
    ELU("x >= 0 ? x : p * expm1f(x)", "x >= 0 ? 1 : expf(x)"),
    SELU(
        "1.050701f * (x > 0 ? x : 1.6732632f * expm1f(x))",
        "1.050701f * (x > 0 ? 1 : 1.6732632f * expf(x))"),
    /** {@code x * sigmoid(p * x)}, which at 1.702 is close to GELU. */
    SWISH("x * sigmoid(p * x)", "sigmoid(p * x) * (1 + p * x * sigmoid(-p * x))"),
    MISH(
        "x * tanhf(softplus(x))",
        "tanhf(softplus(x)) + x * sigmoid(x) * (1 - square(tanhf(softplus(x))))"),
    SIGMOID("sigmoid(x)", "sigmoid(x) * (1 - sigmoid(x))"),
    HARD_SIGMOID("x < -2.5f ? 0 : x > 2.5f ? 1 : 0.2f * x + 0.5f", "fabsf(x) > 2.5f ? 0 : 0.2f"),
    TANH("tanhf(x)", "1 - square(tanhf(x))"),
    HARD_TANH("x < -1 ? -1 : x > 1 ? 1 : x", "fabsf(x) <= 1"),
    RECTIFIED_TANH("x < 0 ? 0 : tanhf(x)", "x > 0 ? 1 - square(tanhf(x)) : 0"),
    RATIONAL_TANH(
        "copysignf(1.7159f * (1 - 1 / quartic(x)), x)",
        "1.7159f * quartic_slope(x) / square(quartic(x))"),
    SOFTPLUS("softplus(x)", "sigmoid(x)"),
    SOFTSIGN("x / (1 + fabsf(x))", "1 / square(1 + fabsf(x))"),
    CUBE("x * x * x", "3 * x * x"),
    SHIFT("x + p", "1");

    private final String value;
    private final String slope;

    Kind(String value, String slope) {
      this.value = value;
      this.slope = slope;
    }
  }

  public static Nonlinearity of(Kind kind) {
    return new Nonlinearity(kind, 0);
  }

  /**
   * Defines the macro {@code NONLINEARITY}, which defines {@code value_at} and {@code slope_at}.
   */
  public Kernel in(Kernel kernel) {
    return kernel.with(
        "NONLINEARITY",
        """
      INLINE float square(float x) { return x * x; }
      INLINE float sigmoid(float x) { return 1 / (1 + expf(-x)); }
      INLINE float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }
      INLINE float quartic(float x) { float y = fabsf(x) * 2 / 3; return 1 + y + y * y + 1.41645f * square(y * y); }
      INLINE float quartic_slope(float x) { float y = fabsf(x) * 2 / 3; return (1 + 2 * y + 4 * 1.41645f * y * y * y) * 2 / 3; }
      INLINE float value_at(float x, float p) { return %s; }
      INLINE float slope_at(float x, float p) { return %s; }
      """
            .formatted(kind.value, kind.slope)
            .replace('\n', ' '));
  }

  public float at(float x) {
    float p = parameter;
    return switch (kind) {
      case IDENTITY -> x;
      case RELU -> x < 0 ? 0 : x;
      case LEAKY_RELU -> x < 0 ? p * x : x;
      case CAPPED_RELU -> x < 0 ? 0 : Math.min(x, p);
      case THRESHOLDED_RELU -> x > p ? x : 0;
      case ELU -> x >= 0 ? x : p * (float) Math.expm1(x);
      case SELU -> SELU_SCALE * (x > 0 ? x : SELU_ALPHA * (float) Math.expm1(x));
      case SWISH -> x * sigmoid(p * x);
      case MISH -> x * tanh(softplus(x));
      case SIGMOID -> sigmoid(x);
      case HARD_SIGMOID -> Math.clamp(0.2f * x + 0.5f, 0, 1);
      case TANH -> tanh(x);
      case HARD_TANH -> Math.clamp(x, -1, 1);
      case RECTIFIED_TANH -> x < 0 ? 0 : tanh(x);
      case RATIONAL_TANH -> Math.copySign(1.7159f * (1 - 1 / quartic(x)), x);
      case SOFTPLUS -> softplus(x);
      case SOFTSIGN -> x / (1 + Math.abs(x));
      case CUBE -> x * x * x;
      case SHIFT -> x + p;
    };
  }

  public float slopeAt(float x) {
    float p = parameter;
    return switch (kind) {
      case IDENTITY, SHIFT -> 1;
      case RELU -> x > 0 ? 1 : 0;
      case LEAKY_RELU -> x < 0 ? p : 1;
      case CAPPED_RELU -> x > 0 && x < p ? 1 : 0;
      case THRESHOLDED_RELU -> x > p ? 1 : 0;
      case ELU -> x >= 0 ? 1 : (float) Math.exp(x);
      case SELU -> SELU_SCALE * (x > 0 ? 1 : SELU_ALPHA * (float) Math.exp(x));
      case SWISH -> sigmoid(p * x) * (1 + p * x * sigmoid(-p * x));
      case MISH -> tanh(softplus(x)) + x * sigmoid(x) * (1 - square(tanh(softplus(x))));
      case SIGMOID -> sigmoid(x) * (1 - sigmoid(x));
      case HARD_SIGMOID -> Math.abs(x) > 2.5f ? 0 : 0.2f;
      case TANH -> 1 - square(tanh(x));
      case HARD_TANH -> Math.abs(x) <= 1 ? 1 : 0;
      case RECTIFIED_TANH -> x > 0 ? 1 - square(tanh(x)) : 0;
      case RATIONAL_TANH -> 1.7159f * quarticSlope(x) / square(quartic(x));
      case SOFTPLUS -> sigmoid(x);
      case SOFTSIGN -> 1 / square(1 + Math.abs(x));
      case CUBE -> 3 * x * x;
    };
  }

  private static float square(float x) {
    return x * x;
  }

  private static float tanh(float x) {
    return (float) Math.tanh(x);
  }

  private static float sigmoid(float x) {
    return 1 / (1 + (float) Math.exp(-x));
  }

  private static float softplus(float x) {
    return Math.max(x, 0) + (float) Math.log1p(Math.exp(-Math.abs(x)));
  }

  private static float quartic(float x) {
    float y = Math.abs(x) * 2 / 3;
    return 1 + y + y * y + 1.41645f * square(y * y);
  }

  private static float quarticSlope(float x) {
    float y = Math.abs(x) * 2 / 3;
    return (1 + 2 * y + 4 * 1.41645f * y * y * y) * 2 / 3;
  }
}
