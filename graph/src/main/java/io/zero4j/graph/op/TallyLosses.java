package io.zero4j.graph.op;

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
 * Adds the sum of the losses, and the number of targets that are not negative, to a tally.
 *
 * @param losses fp32, as {@link CrossEntropy} writes them
 * @param tally two fp64
 */
public record TallyLosses(Buffer losses, Buffer targets, Buffer tally) implements KernelOp {
  private static final int THREADS = 1024;

  public TallyLosses {
    Kernels.checkSize(targets.elements(), losses);
    Kernels.checkSize(2, tally);
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(losses, targets).writes(tally);
  }

  @Override
  public void run(Workers workers) {
    MemorySegment values = losses.segment();
    MemorySegment ids = targets.segment();
    double[] totals = tally.segment().toArray(ValueLayout.JAVA_DOUBLE);
    for (long row = 0; row < targets.elements(); row++) {
      totals[0] += values.getAtIndex(ValueLayout.JAVA_FLOAT, row);
      totals[1] += ids.getAtIndex(ValueLayout.JAVA_INT, row) < 0 ? 0 : 1;
    }
    tally.segment().copyFrom(MemorySegment.ofArray(totals));
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        Kernel.of(TallyLosses.class, "tally_losses.cu", "tally_losses")
            .launch(1, THREADS, losses, targets, tally, targets.elements()));
  }
}
