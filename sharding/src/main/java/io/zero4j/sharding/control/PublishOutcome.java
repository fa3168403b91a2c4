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
 * Copies a step's {@link StepOutcome} to pinned memory, with the device's clock in nanoseconds. A
 * host that runs ahead looks too late to time the step itself.
 */
record PublishOutcome(Buffer outcome, Buffer onHost, Buffer clock) implements KernelOp {
  @Override
  public void declare(Accesses accesses) {
    accesses.reads(outcome).writes(onHost, clock);
  }

  @Override
  public void run(Workers workers) {
    onHost.segment().copyFrom(outcome.segment());
    clock.segment().set(ValueLayout.JAVA_LONG, 0, System.nanoTime());
  }

  /** The time that it wrote. */
  long nanos() {
    return clock.segment().get(ValueLayout.JAVA_LONG, 0);
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        Kernel.of(PublishOutcome.class, "decide.cu", "publish_outcome")
            .launch(1, 1, outcome, onHost, clock));
  }
}
