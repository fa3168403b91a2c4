package io.zero4j.runtime.host;

/**
 * The loops that the JIT does not vectorize by itself. They use the Vector API where the JVM has
 * that module, and plain loops where it does not. Within one JVM, equal inputs give equal bits.
 */
public final class Simd {
  static final ScalarLoops LOOPS =
      ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent()
          ? new VectorLoops()
          : new ScalarLoops();

  private Simd() {}

  /** Whether the Vector API is in use. */
  public static boolean isVectorized() {
    return LOOPS.getClass() != ScalarLoops.class;
  }

  /** The sum of {@code count} products. */
  public static float dot(float[] a, int aAt, float[] b, int bAt, int count) {
    return LOOPS.dot(a, aAt, b, bAt, count);
  }

  public static float sum(float[] values, int at, int count) {
    return LOOPS.sum(values, at, count);
  }

  /** The largest value: NaN if there is one, and minus infinity if there are none. */
  public static float max(float[] values, int at, int count) {
    return LOOPS.max(values, at, count);
  }

  /**
   * Replaces each value by {@code exp(value - shift)}, to within two units in the last place.
   * Exponents below -87 give zero, and those above 88 count as 88.
   */
  public static void exp(float[] values, int at, int count, float shift) {
    LOOPS.exp(values, at, count, shift);
  }

  /** Multiplies each value by {@code factor}. */
  public static void scale(float[] values, int at, int count, float factor) {
    for (int i = at; i < at + count; i++) {
      values[i] *= factor;
    }
  }

  /** Adds {@code count} values to those of {@code into}. */
  public static void add(float[] from, int fromAt, float[] into, int intoAt, int count) {
    LOOPS.add(from, fromAt, into, intoAt, count);
  }
}
