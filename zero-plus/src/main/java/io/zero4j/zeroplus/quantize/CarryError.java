package io.zero4j.zeroplus.quantize;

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
 * Decides at the end of a step what its {@link ErrorFeedback} errors are worth in the next: nothing
 * after a skip or after {@code resetSteps} steps, and else as much more as the loss scale has
 * grown. The device decides, since a replayed step runs no Java.
 *
 * @param gradientFactor one fp32, which is 0 if the step is skipped
 * @param lossFactor one fp32: what the next step's gradients are scaled by
 * @param state {@link #LENGTH} fp64, zero at first: the factor, the loss factor that it leads to,
 *     and the steps since the errors were dropped
 */
public record CarryError(Buffer gradientFactor, Buffer lossFactor, int resetSteps, Buffer state)
    implements KernelOp {
  public static final int LENGTH = 3;

  static float factor(Buffer state) {
    return (float) state.segment().get(ValueLayout.JAVA_DOUBLE, 0);
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(gradientFactor, lossFactor).writes(state);
  }

  @Override
  public void run(Workers workers) {
    double before = state.segment().getAtIndex(ValueLayout.JAVA_DOUBLE, 1);
    double steps = state.segment().getAtIndex(ValueLayout.JAVA_DOUBLE, 2) + 1;
    double next = lossFactor.segment().get(ValueLayout.JAVA_FLOAT, 0);
    boolean keeps =
        gradientFactor.segment().get(ValueLayout.JAVA_FLOAT, 0) != 0 && steps < resetSteps;
    // The first step's factor is not known, but the scale never grows that soon.
    double growth = before == 0 ? 1 : next / before;
    state
        .segment()
        .copyFrom(
            MemorySegment.ofArray(new double[] {keeps ? growth : 0, next, keeps ? steps : 0}));
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        Kernel.of(CarryError.class, "carry.cu", "carry")
            .launch(1, 1, gradientFactor, lossFactor, resetSteps, state));
  }
}
