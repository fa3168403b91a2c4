package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.List;

/**
 * One of Adam's moments in 8 bits. A block is its largest magnitude, as an fp32, and a byte for
 * each of {@link #BLOCK} elements. The bytes count the floats with 3 bits of mantissa, from that
 * magnitude down, and 0 is zero. So the first moment, which needs a bit for its sign, spans 16
 * octaves, and the second 32: as many, under its square root.
 *
 * <p>The levels do not move with the largest magnitude, so what was decoded encodes to itself.
 * Below the lowest level a first moment becomes zero and a second one stays at that level, and
 * either makes the step smaller.
 *
 * @param signed true for the first moment
 */
public record QuantizedMoment(Buffer blocks, boolean signed) {
  /** The elements of a block. */
  public static final int BLOCK = 64;

  /** The elements for each thread of a kernel, whose bytes are one word. */
  static final int WIDTH = 4;

  private static final int BLOCK_BYTES = Float.BYTES + BLOCK;
  private static final int DROPPED_BITS = 20;
  private static final int SIGN = 0x80;
  private static final int THREADS = 256;

  /** The bytes that hold a whole number of blocks of elements. */
  public static long bytes(long elements) {
    return elements / BLOCK * BLOCK_BYTES;
  }

  private long elements() {
    return blocks.bytes() / BLOCK_BYTES * BLOCK;
  }

  private int levels() {
    return signed ? SIGN - 1 : 2 * SIGN - 1;
  }

  /** Decodes whole blocks. */
  void read(long first, float[] into, int count) {
    MemorySegment memory = blocks.segment();
    for (int start = 0; start < count; start += BLOCK) {
      long at = bytes(first + start);
      int base = Math.max(0, (memory.get(ValueLayout.JAVA_INT, at) >> DROPPED_BITS) - levels());
      for (int i = 0; i < BLOCK; i++) {
        int code = memory.get(ValueLayout.JAVA_BYTE, at + Float.BYTES + i);
        int level = code & levels();
        float magnitude = level == 0 ? 0 : Float.intBitsToFloat((base + level) << DROPPED_BITS);
        into[start + i] = signed && code < 0 ? -magnitude : magnitude;
      }
    }
  }

  /** A value's magnitude, rounded, among all floats with 3 bits of mantissa. */
  private int rank(float value, int bits) {
    int magnitude = Float.floatToRawIntBits(Math.min(Math.abs(value), 0x1p127f));
    int noise = StochasticRounding.noise(bits, signed ? 1 : 2);
    return (magnitude + (noise << (DROPPED_BITS - 16))) >> DROPPED_BITS;
  }

  /** Encodes whole blocks, with the {@linkplain StochasticRounding#bits bits} of each element. */
  void write(long first, float[] values, int[] bits, int count) {
    MemorySegment memory = blocks.segment();
    for (int start = 0; start < count; start += BLOCK) {
      int largest = 0;
      for (int i = start; i < start + BLOCK; i++) {
        largest = Math.max(largest, rank(values[i], bits[i]));
      }
      long at = bytes(first + start);
      memory.set(ValueLayout.JAVA_INT, at, largest << DROPPED_BITS);
      int base = Math.max(0, largest - levels());
      for (int i = 0; i < BLOCK; i++) {
        float value = values[start + i];
        int level = Math.max(rank(value, bits[start + i]) - base, !signed && value > 0 ? 1 : 0);
        int code = signed && value < 0 && level > 0 ? level | SIGN : level;
        memory.set(ValueLayout.JAVA_BYTE, at + Float.BYTES + i, (byte) code);
      }
    }
  }

  /**
   * Copies a range of the moment into fp32 values, or rounds those into it and leaves the rest of
   * its blocks.
   *
   * @param skipped the elements of the first block that lie before the range
   */
  public record Recode(QuantizedMoment moment, int skipped, Buffer values, boolean encodes)
      implements KernelOp {
    @Override
    public void declare(Accesses accesses) {
      accesses.reads(encodes ? values : moment.blocks).writes(encodes ? moment.blocks : values);
    }

    @Override
    public void run(Workers workers) {
      workers.tiles(
          moment.elements(),
          (first, count, scratch) -> {
            float[] tile = scratch.floats(0, count);
            moment.read(first, tile, count);
            long start = Math.max(first, skipped);
            int length = (int) (Math.min(first + count, skipped + values.elements()) - start);
            if (encodes) {
              values.read(start - skipped, tile, (int) (start - first), length);
              int[] bits = scratch.ints(count);
              Arrays.fill(bits, 0, count, StochasticRounding.HALF);
              moment.write(first, tile, bits, count);
            } else {
              values.write(start - skipped, tile, (int) (start - first), length);
            }
          });
    }

    @Override
    public List<Launch> launches() {
      return List.of(
          Kernel.of(QuantizedMoment.class, "update.cu", "recode")
              .launch(
                  Math.ceilDiv(moment.elements(), WIDTH * THREADS),
                  THREADS,
                  moment.blocks,
                  moment.elements(),
                  moment.signed ? 1 : 0,
                  values,
                  skipped,
                  values.elements(),
                  encodes ? 1 : 0));
    }
  }
}
