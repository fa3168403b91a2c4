package io.zero4j.models.decoder;

import io.zero4j.models.op.Frequencies;
import org.jspecify.annotations.Nullable;

/**
 * All that decides a decoder's mathematics, beside its parameters.
 *
 * @param rotary null where positions are learnt instead
 * @param json the {@code config.json} to save with the weights
 */
public record Architecture(
    Dimensions sizes,
    Activation activation,
    @Nullable Frequencies rotary,
    Dropouts dropouts,
    String json) {
  /** What stands between the MLP's two products. */
  public enum Activation {
    GELU,
    SWIGLU
  }

  /**
   * Dropout rates.
   *
   * @param attention of the softmax's weights
   * @param residual of what each branch adds to the residual stream
   */
  public record Dropouts(float embedding, float attention, float residual) {}

  /** The outputs of the MLP's first product. */
  int upWidth() {
    return activation == Activation.SWIGLU ? 2 * sizes.innerWidth() : sizes.innerWidth();
  }
}
