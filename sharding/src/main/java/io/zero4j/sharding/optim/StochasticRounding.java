package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Counted;
import java.lang.foreign.ValueLayout;

/**
 * Rounds up with the probability of the fraction that is cut off, so that changes far below a
 * type's precision still add up. The noise is counted from the key, the update and an element's
 * index, and so is the same however the state is cut among ranks, tiles and processors.
 *
 * @param update one fp32: the number of the update
 * @param first the index of an op's first element
 */
public record StochasticRounding(Buffer update, long key, long first) {
  /** The noise repeats after as many updates as an fp32 counts exactly. */
  static final long PERIOD = 1 << 24;

  /** The noise that rounds to nearest. */
  static final int HALF = 0x8000;

  /**
   * Writes 16 bits of noise for each of {@code count} elements from {@code at} on. An element's 32
   * bits serve all its quantities, of which any two get independent noise.
   *
   * @param quantity 0 for the masters, then the moments in order
   */
  void noise(int quantity, long at, int[] into, int count) {
    long ofUpdate = Counted.bits(key, (long) update.segment().get(ValueLayout.JAVA_FLOAT, 0));
    for (int i = 0; i < count; i++) {
      long index = first + at + i;
      int bits = (int) (Counted.bits(ofUpdate, index >> 1) >>> (32 * (index & 1)));
      into[i] = (quantity == 0 ? bits : (bits >>> 16) + (quantity - 1) * bits) & 0xffff;
    }
  }

  /** Leaves values that bf16 holds exactly. */
  static void toBf16(float[] values, int[] noise, int count) {
    for (int i = 0; i < count; i++) {
      if (!Float.isNaN(values[i])) {
        values[i] = Float.intBitsToFloat((Float.floatToRawIntBits(values[i]) + noise[i]) & ~0xffff);
      }
    }
  }

  /** The widest pack, of at most {@code most} elements, whose indices start on a multiple of it. */
  int packWidth(int most) {
    return (int) Long.lowestOneBit(first | most);
  }
}
