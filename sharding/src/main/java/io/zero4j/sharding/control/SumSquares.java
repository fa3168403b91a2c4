package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.ValueLayout;
import java.util.List;

/**
 * Writes to each fp64 of {@code partials} the sum of squares of one equal stretch of {@code
 * values}.
 */
public record SumSquares(Buffer values, Buffer partials) implements KernelOp {
  private static final int THREADS = 256;
  private static final int WIDTH = 8;

  /** Enough partial sums to fill a GPU, each over enough elements to be worth a block. */
  public static long partialsFor(long elements) {
    return Math.clamp(elements / (1 << 14), 1, 2048);
  }

  private long stretch() {
    return Sizes.roundUp(Math.ceilDiv(values.elements(), partials.elements()), WIDTH);
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(values).writes(partials);
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(
        partials.elements(),
        1,
        (part, _, scratch) -> {
          float[] tile = scratch.floats(0, Workers.TILE);
          long end = Math.min(values.elements(), (part + 1) * stretch());
          double sum = 0;
          for (long at = part * stretch(); at < end; at += Workers.TILE) {
            int count = (int) Math.min(Workers.TILE, end - at);
            values.read(at, tile, 0, count);
            sum += Simd.dot(tile, 0, tile, 0, count);
          }
          partials.segment().setAtIndex(ValueLayout.JAVA_DOUBLE, part, sum);
        });
  }

  @Override
  public List<Launch> launches() {
    Kernel kernel =
        Kernel.of(SumSquares.class, "sum_squares.cu", "sum_squares")
            .with("T", values.type())
            .with("WIDTH", Launch.packWidth(WIDTH, values));
    return List.of(
        kernel.launch(
            partials.elements(), THREADS, values, values.elements(), stretch(), partials));
  }
}
