package io.zero4j.zeroplus.quantize;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import org.jspecify.annotations.Nullable;

/**
 * LoCo's error feedback: y = x + e is quantized in place of x, and e moves towards what that lost.
 *
 * @param errors e, in int8, in the order and with the block size of the messages that are sent
 * @param carry the state of a {@link CarryError}, whose factor e is multiplied by first; null to
 *     take e as it is
 * @param beta how much of e is kept
 */
public record ErrorFeedback(QuantizedSlices errors, @Nullable Buffer carry, float beta) {
  public ErrorFeedback {
    if (errors.quantizer().bits() != 8) {
      throw new IllegalArgumentException("errors are kept in int8, not by " + errors.quantizer());
    }
  }

  /** Writes a tile of message number {@code index}, and spoils {@code values}. */
  void encode(float[] values, QuantizedSlices to, int index, long first, Scratch scratch) {
    float factor = carry == null ? 1 : CarryError.factor(carry);
    float[] earlier = QuantizedSlices.zeros(scratch, 1);
    // After an overflow the errors are NaN, which no factor would clear.
    if (factor != 0) {
      errors.addUp(index, errors.count(), first, earlier);
    }
    for (int i = 0; i < BlockQuantizer.TILE; i++) {
      earlier[i] *= factor;
      values[i] += earlier[i];
    }
    to.encode(values, index, first);
    float[] sent = QuantizedSlices.zeros(scratch, 2);
    to.addUp(index, to.count(), first, sent);
    for (int i = 0; i < BlockQuantizer.TILE; i++) {
      earlier[i] = beta * earlier[i] + (1 - beta) * (values[i] - sent[i]);
    }
    errors.encode(earlier, index, first);
  }
}
