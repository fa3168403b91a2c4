package io.zero4j.zeroplus.quantize;

import io.zero4j.runtime.memory.Sizes;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;

/**
 * Symmetric block quantization. A block whose largest magnitude is A has the scale A / (2^(bits-1)
 * - 1), so that A and -A both come back, and each value is rounded to the nearest multiple of it. A
 * block with an infinity or NaN comes back as all NaN.
 *
 * <p>A message is the codes in two's complement, low bits first, and then one fp32 scale for each
 * block. Each of the two parts is padded to 16 bytes.
 *
 * @param bits 4 or 8
 * @param blockElements one of {@link #BLOCK_SIZES}
 */
public record BlockQuantizer(int bits, int blockElements) {
  /** The sizes that divide a tile, which one warp holds in its registers. */
  public static final List<Integer> BLOCK_SIZES = List.of(16, 32, 64, 128, 256, 512, 1024);

  /** The elements that are coded at a time. */
  static final int TILE = 1024;

  /** The elements whose codes are read and written as one word. */
  static final int PACK = 8;

  private static final int PADDING_BYTES = 16;

  /** Adding this rounds a small number to a whole one, and leaves it in the low bits. */
  private static final float MAGIC = 0x1.8p23f;

  /** A block below this counts as zero, since the inverse of its scale would overflow. */
  private static final float SMALLEST = 0x1p-120f;

  public BlockQuantizer {
    if ((bits != 4 && bits != 8) || !BLOCK_SIZES.contains(blockElements)) {
      throw new IllegalArgumentException(
          "no codec has " + bits + " bits and blocks of " + blockElements);
    }
  }

  /** The size of a message, scales included. */
  public long bytes(long elements) {
    return codeBytes(elements)
        + Sizes.roundUp(Math.ceilDiv(elements, blockElements) * Float.BYTES, PADDING_BYTES);
  }

  long codeBytes(long elements) {
    return Sizes.roundUp(Math.ceilDiv(elements * bits, Byte.SIZE), PADDING_BYTES);
  }

  /**
   * A scale that its block's decoded values give again: {@code scale} itself if they do, and
   * otherwise one that differs in its last bits. The round trip is monotonic, so it comes to rest.
   */
  public float steady(float scale) {
    float before;
    float after = scale;
    do {
      before = after;
      after = before * largestCode() * (1 / largestCode());
    } while (Float.compare(before, after) != 0);
    return after;
  }

  private float largestCode() {
    return (1 << (bits - 1)) - 1;
  }

  /** Writes a tile of a message of {@code elements}. The values past its end must be zero. */
  void encode(float[] tile, MemorySegment message, long elements, long first) {
    int count = (int) Math.min(TILE, elements - first);
    float largestCode = largestCode();
    for (int start = 0; start < count; start += blockElements) {
      int end = Math.min(count, start + blockElements);
      float peak = peak(tile, start, end);
      boolean usable = peak >= SMALLEST && Float.isFinite(peak);
      float scale = usable ? peak * (1 / largestCode) : peak < SMALLEST ? 0 : Float.NaN;
      message.set(ValueLayout.JAVA_FLOAT, scaleOffset(elements, first + start), scale);
      float inverse = largestCode / peak;
      for (int at = start; at < end; at += PACK) {
        if (bits == 8) {
          message.set(ValueLayout.JAVA_LONG, first + at, usable ? pack(tile, at, inverse, 8) : 0);
        } else {
          message.set(
              ValueLayout.JAVA_INT,
              (first + at) / 2,
              usable ? (int) pack(tile, at, inverse, 4) : 0);
        }
      }
    }
  }

  /** Adds a tile of a message of {@code elements} to {@code sums}. */
  void decode(MemorySegment message, long elements, long first, float[] sums) {
    int count = (int) Math.min(TILE, elements - first);
    for (int start = 0; start < count; start += blockElements) {
      int end = Math.min(count, start + blockElements);
      float scale = message.get(ValueLayout.JAVA_FLOAT, scaleOffset(elements, first + start));
      for (int at = start; at < end; at += PACK) {
        if (bits == 8) {
          unpack(message.get(ValueLayout.JAVA_LONG, first + at), 8, scale, sums, at);
        } else {
          unpack(message.get(ValueLayout.JAVA_INT, (first + at) / 2), 4, scale, sums, at);
        }
      }
    }
  }

  private long scaleOffset(long elements, long element) {
    return codeBytes(elements) + element / blockElements * Float.BYTES;
  }

  /** The largest magnitude. Compared as bits, NaN is larger than infinity. */
  private static float peak(float[] values, int start, int end) {
    int peak = 0;
    for (int i = start; i < end; i++) {
      peak = Math.max(peak, Float.floatToRawIntBits(values[i]) & Integer.MAX_VALUE);
    }
    return Float.intBitsToFloat(peak);
  }

  private static long pack(float[] values, int at, float inverse, int width) {
    long word = 0;
    for (int i = 0; i < PACK; i++) {
      long code = Float.floatToRawIntBits(values[at + i] * inverse + MAGIC) & ((1 << width) - 1);
      word |= code << (i * width);
    }
    return word;
  }

  private static void unpack(long word, int width, float scale, float[] sums, int at) {
    for (int i = 0; i < PACK; i++) {
      int code = (int) (word << (Long.SIZE - (i + 1) * width) >> (Long.SIZE - width));
      sums[at + i] += (float) code * scale;
    }
  }
}
