package io.zero4j.runtime.host;

import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/** {@link Simd} and the bf16 {@link Conversions}, one element at a time. */
class ScalarLoops {
  /** The range of exponents whose powers are normal numbers; smaller ones are slow to use. */
  static final float LEAST_EXPONENT = -87;

  static final float GREATEST_EXPONENT = 88;
  static final short BFLOAT16_NAN = 0x7fff;

  private static final ValueLayout.OfShort HALF = ValueLayout.JAVA_SHORT_UNALIGNED;

  float dot(float[] a, int aAt, float[] b, int bAt, int count) {
    double sum = 0;
    int i = 0;
    // In groups, since each addition to the sum must wait for the one before.
    for (; i + 8 <= count; i += 8) {
      sum += dotOfFour(a, aAt + i, b, bAt + i) + dotOfFour(a, aAt + i + 4, b, bAt + i + 4);
    }
    for (; i < count; i++) {
      sum += a[aAt + i] * b[bAt + i];
    }
    return (float) sum;
  }

  private static float dotOfFour(float[] a, int i, float[] b, int j) {
    return (a[i] * b[j] + a[i + 1] * b[j + 1]) + (a[i + 2] * b[j + 2] + a[i + 3] * b[j + 3]);
  }

  float sum(float[] values, int at, int count) {
    double sum = 0;
    for (int i = at; i < at + count; i++) {
      sum += values[i];
    }
    return (float) sum;
  }

  float max(float[] values, int at, int count) {
    float max = Float.NEGATIVE_INFINITY;
    for (int i = at; i < at + count; i++) {
      max = Math.max(max, values[i]);
    }
    return max;
  }

  void exp(float[] values, int at, int count, float shift) {
    for (int i = at; i < at + count; i++) {
      float x = values[i] - shift;
      values[i] = x < LEAST_EXPONENT ? 0 : (float) Math.exp(Math.min(x, GREATEST_EXPONENT));
    }
  }

  void add(float[] from, int fromAt, float[] into, int intoAt, int count) {
    for (int i = 0; i < count; i++) {
      into[intoAt + i] += from[fromAt + i];
    }
  }

  void widenBfloat16(MemorySegment from, long offset, float[] into, int at, int count) {
    for (int i = 0; i < count; i++) {
      into[at + i] = Float.intBitsToFloat(from.get(HALF, offset + 2L * i) << 16);
    }
  }

  void narrowBfloat16(MemorySegment into, long offset, float[] from, int at, int count) {
    for (int i = 0; i < count; i++) {
      into.set(HALF, offset + 2L * i, Conversions.toBfloat16(from[at + i]));
    }
  }
}
