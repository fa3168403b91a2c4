package io.zero4j.graph.tensor;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.ValueLayout;
import java.util.List;

/** Adds one fp32 to one fp64. */
record AddToTally(Buffer amount, Buffer tally) implements KernelOp {
  @Override
  public void declare(Accesses accesses) {
    accesses.reads(amount).writes(tally);
  }

  @Override
  public void run(Workers workers) {
    double before = tally.segment().get(ValueLayout.JAVA_DOUBLE, 0);
    tally
        .segment()
        .set(ValueLayout.JAVA_DOUBLE, 0, before + amount.segment().get(ValueLayout.JAVA_FLOAT, 0));
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        Kernel.of(AddToTally.class, "add_to_tally.cu", "add_to_tally").launch(1, 1, amount, tally));
  }
}
