package io.zero4j.runtime.host;

import java.util.Objects;

/**
 * A random order of 0 to {@code size - 1} that needs no table: a Feistel network permutes the next
 * power of four, and is applied again until its result is in range.
 */
public record Permutation(long key, long size) {
  private static final int ROUNDS = 8;

  /**
   * Which of {@code size} samples a run takes at {@code position}, when each epoch has an order of
   * its own.
   */
  public static long shuffled(long seed, long size, long position) {
    return new Permutation(CounterRng.bits(CounterRng.key(seed, "shuffle"), position / size), size)
        .apply(position % size);
  }

  public long apply(long index) {
    int halfBits = Math.max(2, Math.ceilDiv(Long.SIZE - Long.numberOfLeadingZeros(size - 1), 2));
    long value = Objects.checkIndex(index, size);
    do {
      value = scramble(value, halfBits);
    } while (value >= size);
    return value;
  }

  private long scramble(long value, int halfBits) {
    long mask = (1L << halfBits) - 1;
    long left = value >>> halfBits;
    long right = value & mask;
    for (int round = 0; round < ROUNDS; round++) {
      long mixed = left ^ (CounterRng.bits(CounterRng.bits(key, round), right) & mask);
      left = right;
      right = mixed;
    }
    return (left << halfBits) | right;
  }
}
