package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.ValueLayout;
import java.util.List;

/**
 * Adds the partial sums of squares and the tally to the {@link StepStatistics} from the host, and
 * resets the tally.
 *
 * @param order the hash of the step's own collectives, added to the host's of those before them
 */
record CollectStatistics(
    Buffer fromHost, double order, Buffer partials, Buffer tally, Buffer figures)
    implements KernelOp {
  CollectStatistics withOrder(double hash) {
    return new CollectStatistics(fromHost, hash, partials, tally, figures);
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(fromHost, partials).writes(tally, figures);
  }

  @Override
  public void run(Workers workers) {
    double squares = 0;
    for (double partial : partials.segment().toArray(ValueLayout.JAVA_DOUBLE)) {
      squares += partial;
    }
    double[] counted = tally.segment().toArray(ValueLayout.JAVA_DOUBLE);
    StepStatistics sum = StepStatistics.read(fromHost, 0).plus(squares, counted[0], counted[1]);
    new StepStatistics(sum.squares(), sum.loss(), sum.weight(), sum.order() + order).write(figures);
    tally.segment().fill((byte) 0);
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        Kernel.of(CollectStatistics.class, "decide.cu", "summarize")
            .launch(1, 1024, fromHost, order, partials, partials.elements(), tally, figures));
  }
}
