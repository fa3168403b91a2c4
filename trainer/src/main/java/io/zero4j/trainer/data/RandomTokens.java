package io.zero4j.trainer.data;

import io.zero4j.runtime.host.CounterRng;
import java.util.Arrays;

/** Ids drawn evenly from the vocabulary, without end, for benchmarks. */
public final class RandomTokens implements Tokens {
  private final long key;
  private final int vocabulary;

  public RandomTokens(long seed, int vocabulary) {
    this.key = CounterRng.key(seed, "data");
    this.vocabulary = vocabulary;
  }

  @Override
  public long count() {
    return 1L << 60;
  }

  @Override
  public void read(long first, int[] into) {
    Arrays.setAll(into, i -> Math.floorMod(CounterRng.bits(key, first + i), vocabulary));
  }

  @Override
  public void requireBelow(int vocabulary) {
    if (this.vocabulary > vocabulary) {
      throw new IllegalArgumentException("these ids go up to " + this.vocabulary);
    }
  }

  @Override
  public void close() {}
}
