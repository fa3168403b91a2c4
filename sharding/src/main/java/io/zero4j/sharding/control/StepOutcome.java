package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.settings.LossScaling;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/**
 * How a step ended and what the next starts from, as seven fp64 in this order.
 *
 * @param scale the loss scale of the next step
 * @param patience the overflows left before the scale is halved
 * @param calm the steps since the last overflow
 */
record StepOutcome(
    Status status,
    double loss,
    double norm,
    double usedScale,
    double scale,
    int patience,
    long calm) {
  static final int LENGTH = 7;

  /** The numbers are the ordinals, here and in {@code decide.cu}. */
  enum Status {
    APPLIED,
    OVERFLOW,
    OVERFLOW_AT_LOWEST_SCALE,
    NOTHING_COUNTED,
    OUT_OF_STEP
  }

  static StepOutcome initial(LossScaling scaling) {
    return new StepOutcome(
        Status.APPLIED, 0, 0, scaling.initial(), scaling.initial(), scaling.hysteresis(), 0);
  }

  boolean isApplied() {
    return status == Status.APPLIED;
  }

  static StepOutcome read(Buffer buffer) {
    double[] at = buffer.segment().toArray(ValueLayout.JAVA_DOUBLE);
    return new StepOutcome(
        Status.values()[(int) at[0]], at[1], at[2], at[3], at[4], (int) at[5], (long) at[6]);
  }

  @SuppressWarnings("EnumOrdinal")
  void write(Buffer buffer) {
    buffer
        .segment()
        .copyFrom(
            MemorySegment.ofArray(
                new double[] {
                  status.ordinal(), loss, norm, usedScale, scale, patience, (double) calm
                }));
  }

  /** The outcome of the following step, with the scale moved as DeepSpeed moves it. */
  StepOutcome then(Status next, double nextLoss, double nextNorm, LossScaling scaling) {
    Status reported = next;
    double nextScale = scale;
    int nextPatience = patience;
    long nextCalm = calm;
    if (scaling.isDynamic() && next == Status.OVERFLOW) {
      nextCalm = 0;
      if (patience > 1) {
        nextPatience--;
      } else if (scale <= scaling.minimum()) {
        reported = Status.OVERFLOW_AT_LOWEST_SCALE;
      } else {
        nextScale = Math.max(scale / 2, scaling.minimum());
      }
    } else if (scaling.isDynamic() && next == Status.APPLIED) {
      boolean grows = calm > 0 && calm % scaling.window() == 0;
      nextScale = grows ? 2 * scale : scale;
      nextPatience = grows || scaling.consecutive() ? scaling.hysteresis() : patience;
      nextCalm++;
    }
    return new StepOutcome(reported, nextLoss, nextNorm, scale, nextScale, nextPatience, nextCalm);
  }
}
