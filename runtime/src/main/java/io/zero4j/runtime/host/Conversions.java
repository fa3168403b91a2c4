package io.zero4j.runtime.host;

import io.zero4j.runtime.DataType;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/** Moves values between fp32 arrays and memory of any floating-point type. */
public final class Conversions {
  private static final ValueLayout.OfShort HALF = ValueLayout.JAVA_SHORT_UNALIGNED;
  private static final ValueLayout.OfFloat FLOAT = ValueLayout.JAVA_FLOAT_UNALIGNED;

  private Conversions() {}

  /** Reads {@code count} elements of {@code type}, starting at byte {@code offset}. */
  public static void widen(
      DataType type, MemorySegment from, long offset, float[] into, int at, int count) {
    switch (type) {
      case FP32 -> MemorySegment.copy(from, FLOAT, offset, into, at, count);
      case BF16 -> {
        for (int i = 0; i < count; i++) {
          into[at + i] = Float.intBitsToFloat(from.get(HALF, offset + 2L * i) << 16);
        }
      }
      case FP16 -> {
        for (int i = 0; i < count; i++) {
          into[at + i] = Float.float16ToFloat(from.get(HALF, offset + 2L * i));
        }
      }
      default -> throw notFloating(type);
    }
  }

  /** Writes {@code count} elements of {@code type}, rounded to nearest even. */
  public static void narrow(
      DataType type, MemorySegment into, long offset, float[] from, int at, int count) {
    switch (type) {
      case FP32 -> MemorySegment.copy(from, at, into, FLOAT, offset, count);
      case BF16 -> {
        for (int i = 0; i < count; i++) {
          into.set(HALF, offset + 2L * i, toBfloat16(from[at + i]));
        }
      }
      case FP16 -> {
        for (int i = 0; i < count; i++) {
          into.set(HALF, offset + 2L * i, Float.floatToFloat16(from[at + i]));
        }
      }
      default -> throw notFloating(type);
    }
  }

  static short toBfloat16(float value) {
    int bits = Float.floatToRawIntBits(value);
    // Rounding a NaN could carry into the exponent and make it infinite or zero.
    return Float.isNaN(value) ? 0x7fff : (short) ((bits + 0x7fff + ((bits >>> 16) & 1)) >>> 16);
  }

  private static IllegalStateException notFloating(DataType type) {
    return new IllegalStateException(
        "a buffer of " + type + " cannot be read or written as floats");
  }
}
