package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Gatherers;

/** The second stage of several column sums, whose results have one type, in one launch. */
public record FinishSums(List<Sum> sums) implements KernelOp {
  private static final int SUMS_PER_LAUNCH = 8;
  private static final int THREADS = 512;

  /** Partial sums, and the vector that their total is written or added to. */
  public record Sum(PartialSums from, Buffer to, boolean add) {
    public Sum {
      KernelLaunches.checkSize(from.width(), to);
    }
  }

  public FinishSums {
    sums = List.copyOf(sums);
  }

  @Override
  public void declare(Accesses accesses) {
    sums.forEach(sum -> accesses.reads(sum.from.buffer()).writes(sum.to));
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(sums.size(), 1, (index, _, scratch) -> finish(sums.get((int) index), scratch));
  }

  private static void finish(Sum sum, Scratch scratch) {
    int width = sum.from.width();
    float[] totals = sum.from.start(scratch, 0);
    float[] values = scratch.floats(1, width);
    for (long slab = 0; slab < sum.from.slabs(); slab++) {
      sum.from.buffer().read(slab * width, values, 0, width);
      Simd.add(values, 0, totals, 0, width);
    }
    if (sum.add) {
      sum.to.read(0, values, 0, width);
      Simd.add(values, 0, totals, 0, width);
    }
    sum.to.write(0, totals, 0, width);
  }

  @Override
  public List<Launch> launches() {
    return sums.stream()
        .gather(Gatherers.windowFixed(SUMS_PER_LAUNCH))
        .map(FinishSums::launch)
        .toList();
  }

  private static Launch launch(List<Sum> some) {
    List<Object> arguments = new ArrayList<>();
    long blocks = 0;
    for (int i = 0; i < SUMS_PER_LAUNCH; i++) {
      // A place that is not needed repeats the first sum, with no columns.
      Sum sum = some.get(i < some.size() ? i : 0);
      int width = i < some.size() ? sum.from.width() : 0;
      arguments.addAll(
          List.of(sum.from.buffer(), sum.to, sum.from.slabs(), width, sum.add ? 1 : 0));
      blocks += Math.ceilDiv(width, KernelLaunches.WARP);
    }
    return Kernel.of(FinishSums.class, "finish_sums.cu", "finish_sums")
        .with("T", some.getFirst().to.type())
        .launch(blocks, THREADS, arguments.toArray());
  }
}
