package io.zero4j.runtime.host;

import io.zero4j.runtime.DataType;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/** Moves values between fp32 arrays and memory of any floating-point type. */
public final class Conversions {
  private static final ValueLayout.OfShort HALF = ValueLayout.JAVA_SHORT_UNALIGNED;
  private static final ValueLayout.OfFloat FLOAT = ValueLayout.JAVA_FLOAT_UNALIGNED;

  /** The Vector API has no fp16, but the JIT vectorizes conversions between arrays. */
  private static final ThreadLocal<short[]> HALVES =
      ThreadLocal.withInitial(() -> new short[Workers.TILE]);

  private Conversions() {}

  /** Reads {@code count} elements of {@code type}, starting at byte {@code offset}. */
  public static void widen(
      DataType type, MemorySegment from, long offset, float[] into, int at, int count) {
    switch (type) {
      case FP32 -> MemorySegment.copy(from, FLOAT, offset, into, at, count);
      case BF16 -> Simd.LOOPS.widenBfloat16(from, offset, into, at, count);
      case FP16 -> widenFloat16(from, offset, into, at, count);
      default -> throw notFloating(type);
    }
  }

  /** Writes {@code count} elements of {@code type}, rounded to nearest even. */
  public static void narrow(
      DataType type, MemorySegment into, long offset, float[] from, int at, int count) {
    switch (type) {
      case FP32 -> MemorySegment.copy(from, at, into, FLOAT, offset, count);
      case BF16 -> Simd.LOOPS.narrowBfloat16(into, offset, from, at, count);
      case FP16 -> narrowFloat16(into, offset, from, at, count);
      default -> throw notFloating(type);
    }
  }

  static short toBfloat16(float value) {
    int bits = Float.floatToRawIntBits(value);
    // Rounding a NaN could carry into the exponent and make it infinite or zero.
    return Float.isNaN(value)
        ? ScalarLoops.BFLOAT16_NAN
        : (short) ((bits + 0x7fff + ((bits >>> 16) & 1)) >>> 16);
  }

  private static void widenFloat16(
      MemorySegment from, long offset, float[] into, int at, int count) {
    short[] halves = HALVES.get();
    for (int done = 0; done < count; done += halves.length) {
      int piece = Math.min(halves.length, count - done);
      MemorySegment.copy(from, HALF, offset + 2L * done, halves, 0, piece);
      for (int i = 0; i < piece; i++) {
        into[at + done + i] = Float.float16ToFloat(halves[i]);
      }
    }
  }

  private static void narrowFloat16(
      MemorySegment into, long offset, float[] from, int at, int count) {
    short[] halves = HALVES.get();
    for (int done = 0; done < count; done += halves.length) {
      int piece = Math.min(halves.length, count - done);
      for (int i = 0; i < piece; i++) {
        halves[i] = Float.floatToFloat16(from[at + done + i]);
      }
      MemorySegment.copy(halves, 0, into, HALF, offset + 2L * done, piece);
    }
  }

  private static IllegalStateException notFloating(DataType type) {
    return new IllegalStateException(
        "a buffer of " + type + " cannot be read or written as floats");
  }
}
