package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.CounterRng;
import java.lang.foreign.ValueLayout;

/**
 * Which elements a dropout keeps. That is a function of a sequence's key and of the element's index
 * within the sequence, so nothing is stored for backward. The keys are in device memory, since they
 * change between replays of a step.
 *
 * @param rate the share that is dropped, below 1
 * @param keys INT64, one for each sequence
 */
public record DropoutMask(float rate, Buffer keys) {
  /** One counted value decides this many elements, with 16 bits for each. */
  private static final int PER_DRAW = 4;

  /** An element is dropped if its 16 bits are below this. */
  public int threshold() {
    return Math.round(rate * (1 << Short.SIZE));
  }

  /** What kept elements are multiplied by. */
  public float scale() {
    return 1 / (1 - rate);
  }

  /** Drops or scales {@code count} values, which are a sequence's from index {@code first} on. */
  public void apply(long sequence, long first, float[] values, int at, int count) {
    long key = keys.segment().getAtIndex(ValueLayout.JAVA_LONG, sequence);
    int threshold = threshold();
    float scale = scale();
    for (int i = 0; i < count; ) {
      int lane = (int) ((first + i) % PER_DRAW);
      long bits = CounterRng.bits(key, (first + i) / PER_DRAW) >>> (Short.SIZE * lane);
      for (; lane < PER_DRAW && i < count; lane++, i++, bits >>>= Short.SIZE) {
        values[at + i] *= (bits & 0xffff) < threshold ? 0 : scale;
      }
    }
  }
}
