package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.host.Scratch;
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

  /** The bits with which any moment rounds to nearest. */
  static final int HALF = 0x8000_0000;

  /** 32 bits for each of {@code count} elements from {@code at} on. Two share one draw. */
  int[] bits(long at, int count, Scratch scratch) {
    long ofUpdate = CounterRng.bits(key, (long) update.segment().get(ValueLayout.JAVA_FLOAT, 0));
    int[] bits = scratch.ints(count + 1);
    long start = first + at;
    for (int i = (int) -(start & 1); i < count; i += 2) {
      long pair = CounterRng.bits(ofUpdate, (start + i) / 2);
      if (i >= 0) {
        bits[i] = (int) pair;
      }
      bits[i + 1] = (int) (pair >>> 32);
    }
    return bits;
  }

  /**
   * 16 bits of noise. An element's bits serve all its quantities, of which any two get independent
   * noise.
   *
   * @param quantity 0 for the masters, then the moments in order
   */
  static int noise(int bits, int quantity) {
    return (quantity == 0 ? bits : (bits >>> 16) + (quantity - 1) * bits) & 0xffff;
  }

  /** Leaves values that bf16 holds exactly. */
  static void toBf16(float[] values, int[] bits, int quantity, int count) {
    for (int i = 0; i < count; i++) {
      int noise = Float.isNaN(values[i]) ? 0 : noise(bits[i], quantity);
      values[i] = Float.intBitsToFloat((Float.floatToRawIntBits(values[i]) + noise) & ~0xffff);
    }
  }

  /** The widest pack, of at most {@code most} elements, whose indices start on a multiple of it. */
  int packWidth(int most) {
    return (int) Long.lowestOneBit(first | most);
  }
}
