package io.zero4j.sharding.optim;

/**
 * What a group's summed gradients are multiplied by before its rule sees them.
 *
 * @param threshold the largest norm that {@link Mode#CLIP} leaves
 * @param normOf groups for which this is equal have one norm together
 * @param divisor 0 for the step's mean, clipped by the global norm; else they are divided by this
 *     and the loss scale
 */
public record GradientScaling(Mode mode, double threshold, Object normOf, double divisor) {
  static final GradientScaling MEAN = new GradientScaling(Mode.PLAIN, 0, "", 0);
  static final GradientScaling NONE = new GradientScaling(Mode.AS_WRITTEN, 0, "", 0);

  /** The numbers are the ordinals, here and in {@code group_factors.cu}. */
  public enum Mode {
    /** Divided, and no more. */
    PLAIN,
    /** Divided, and then scaled to a norm of 1. */
    RENORMALIZE,
    /** Divided, and then scaled down to the threshold. */
    CLIP,
    /** Not even divided. */
    AS_WRITTEN
  }

  public boolean needsNorm() {
    return mode == Mode.RENORMALIZE || mode == Mode.CLIP;
  }
}
