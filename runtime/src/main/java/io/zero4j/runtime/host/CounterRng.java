package io.zero4j.runtime.host;

/** Randomness that is counted, not drawn: each value is a pure function of a key and an index. */
public final class CounterRng {
  private CounterRng() {}

  /** The key of one named sequence. */
  public static long key(long seed, String name) {
    long key = bits(seed, 0);
    for (int i = 0; i < name.length(); i++) {
      key = bits(key, name.charAt(i));
    }
    return key;
  }

  /** Value number {@code index} of the SplitMix64 generator seeded with {@code key}. */
  public static long bits(long key, long index) {
    long z = key + (index + 1) * 0x9e3779b97f4a7c15L;
    z = (z ^ (z >>> 30)) * 0xbf58476d1ce4e5b9L;
    z = (z ^ (z >>> 27)) * 0x94d049bb133111ebL;
    return z ^ (z >>> 31);
  }
}
