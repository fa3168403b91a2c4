package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/**
 * Starts a power iteration from the last step's Q, with columns of length 1. A column that is zero
 * or not finite would stay so for good, and is drawn at random instead, as all are at first.
 */
record WarmStart(Factors factors) implements KernelOp {
  @Override
  public void declare(Accesses accesses) {
    accesses.reads(factors.table(), factors.q()).writes(factors.start());
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(
        factors.layout().count(),
        1,
        (index, _, scratch) -> start(factors.layout().matrices().get((int) index), scratch));
  }

  private void start(FactorLayout.Factored each, Scratch scratch) {
    int width = each.matrix().width();
    long key = each.key();
    float[] q = factors.readQ(factors.q(), each, scratch, 0);
    for (int first = 0; first < factors.rank() * width; first += width) {
      double squares = 0;
      for (int j = first; j < first + width; j++) {
        squares += (double) q[j] * q[j];
      }
      boolean usable = squares > 0 && Double.isFinite(squares);
      double scale = 1 / Math.sqrt(squares);
      for (int j = first; j < first + width; j++) {
        q[j] = usable ? (float) (q[j] * scale) : (CounterRng.bits(key, j) >>> 40) * 0x1p-23f - 1;
      }
    }
    factors.start().write(each.at().q(), q, 0, factors.rank() * width);
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        factors
            .kernel("warm_start")
            .launch(
                factors.layout().count(),
                FactorLayout.THREADS,
                factors.table(),
                factors.q(),
                factors.start())
            .withBlocksY(factors.rank()));
  }
}
