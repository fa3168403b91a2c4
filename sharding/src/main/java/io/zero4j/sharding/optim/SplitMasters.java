package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;

/**
 * fp32 masters as their bf16 weights, and the 16 bits by which they differ from those. The masters
 * are exact. For the remainder to fit, a weight at a tie is rounded away from zero, not to even.
 *
 * @param remainders signed integers, in a buffer of bf16
 */
public record SplitMasters(Buffer weights, Buffer remainders) {
  private static final int HALF = 0x8000;
  private static final int NAN = 0x7fc00000;

  void read(long first, float[] into, int count) {
    MemorySegment high = weights.slice(first, count).segment();
    MemorySegment low = remainders.slice(first, count).segment();
    for (int i = 0; i < count; i++) {
      into[i] =
          Float.intBitsToFloat(
              (high.getAtIndex(ValueLayout.JAVA_SHORT, i) << Short.SIZE)
                  + low.getAtIndex(ValueLayout.JAVA_SHORT, i));
    }
  }

  void write(long first, float[] from, int count) {
    MemorySegment high = weights.slice(first, count).segment();
    MemorySegment low = remainders.slice(first, count).segment();
    for (int i = 0; i < count; i++) {
      int bits = Float.isNaN(from[i]) ? NAN : Float.floatToRawIntBits(from[i]);
      high.setAtIndex(ValueLayout.JAVA_SHORT, i, (short) ((bits + HALF) >>> Short.SIZE));
      low.setAtIndex(ValueLayout.JAVA_SHORT, i, (short) bits);
    }
  }

  /** Copies the masters into {@code values}, or if it {@code splits} from there. */
  public record Move(SplitMasters masters, Buffer values, boolean splits) implements KernelOp {
    private static final int THREADS = 256;

    @Override
    public void declare(Accesses accesses) {
      if (splits) {
        accesses.reads(values).writes(masters.weights, masters.remainders);
      } else {
        accesses.reads(masters.weights, masters.remainders).writes(values);
      }
    }

    @Override
    public void run(Workers workers) {
      workers.tiles(
          values.elements(),
          (first, count, scratch) -> {
            float[] tile = scratch.floats(0, count);
            if (splits) {
              values.read(first, tile, 0, count);
              masters.write(first, tile, count);
            } else {
              masters.read(first, tile, count);
              values.write(first, tile, 0, count);
            }
          });
    }

    @Override
    public List<Launch> launches() {
      return List.of(
          Kernel.of(SplitMasters.class, "update.cu", "move_masters")
              .with("VALUE", values.type())
              .launch(
                  Math.ceilDiv(values.elements(), THREADS),
                  THREADS,
                  masters.weights,
                  masters.remainders,
                  values,
                  values.elements(),
                  splits ? 1 : 0));
    }
  }
}
