package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.ValueLayout;
import java.util.List;

/**
 * Adds a micro-batch's gradients to sums in bf16, and rounds stochastically. The noise is counted
 * from the additions so far, the term and its index.
 *
 * @param additions one int64, which the op first raises by 1
 */
public record AddGradients(Buffer from, Buffer sums, Buffer additions) implements KernelOp {
  private static final int THREADS = 256;

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(from).writes(sums, additions);
  }

  @Override
  public long rereadBytes() {
    return sums.bytes();
  }

  @Override
  public void run(Workers workers) {
    long number = additions.segment().get(ValueLayout.JAVA_LONG, 0) + 1;
    additions.segment().set(ValueLayout.JAVA_LONG, 0, number);
    workers.tiles(
        sums.elements(),
        (first, count, scratch) -> {
          float[] terms = scratch.floats(0, count);
          float[] values = scratch.floats(1, count);
          int[] noise = scratch.ints(count);
          from.read(first, terms, 0, count);
          sums.read(first, values, 0, count);
          for (int i = 0; i < count; i++) {
            long key = number << 32 | Integer.toUnsignedLong(Float.floatToRawIntBits(terms[i]));
            noise[i] = (int) (CounterRng.bits(key, first + i) >>> 48);
            values[i] += terms[i];
          }
          StochasticRounding.toBf16(values, noise, 0, count);
          sums.write(first, values, 0, count);
        });
  }

  @Override
  public List<Launch> launches() {
    int width = Launch.packWidth(8, from, sums);
    Kernel kernel =
        Kernel.of(AddGradients.class, "update.cu", "add_gradients")
            .with("GRADIENT", from.type())
            .with("MOMENT", DataType.BF16)
            .with("WEIGHT", DataType.BF16)
            .with("WIDTH", width);
    return List.of(
        Kernel.of(AddGradients.class, "update.cu", "count_addition").launch(1, 1, additions),
        kernel.launch(
            Math.ceilDiv(sums.elements(), (long) width * THREADS),
            THREADS,
            from,
            sums,
            sums.elements(),
            additions));
  }
}
