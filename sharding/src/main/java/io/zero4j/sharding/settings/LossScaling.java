package io.zero4j.sharding.settings;

/**
 * DeepSpeed's loss scaling.
 *
 * @param window the steps without overflow after which the scale doubles; 0 for a fixed scale
 * @param hysteresis the overflows that it takes to halve the scale
 * @param consecutive whether those overflows must come in a row
 */
public record LossScaling(
    double initial, int window, int hysteresis, boolean consecutive, double minimum) {
  public static final LossScaling NONE = fixed(1);

  public static LossScaling fixed(double scale) {
    return new LossScaling(scale, 0, 1, false, scale);
  }

  public boolean isDynamic() {
    return window > 0;
  }
}
