package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.sharding.control.StepOutcome.Status;
import io.zero4j.sharding.settings.LossScaling;
import java.lang.foreign.ValueLayout;
import java.util.List;

/**
 * Turns all ranks' {@link StepStatistics} into the step's {@link StepOutcome}, the same on each of
 * them.
 *
 * @param gradientFactor the factor that the update gives the gradients; 0 to skip it
 * @param lossFactor read as the one that backward used, and left as the next step's
 */
record DecideUpdate(
    Rules rules, Buffer figures, Buffer outcome, Buffer gradientFactor, Buffer lossFactor)
    implements KernelOp {
  /**
   * What stays the same from step to step.
   *
   * @param replicas how many ranks hold, and so report, each gradient
   * @param expectedWeight what the loss scale is divided by, so that sums over tokens stay small
   */
  record Rules(int replicas, double clipNorm, double expectedWeight, LossScaling scaling) {}

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(figures).writes(outcome, gradientFactor, lossFactor);
  }

  @Override
  public void run(Workers workers) {
    StepStatistics total = StepStatistics.read(figures, 0);
    StepOutcome before = StepOutcome.read(outcome);
    // The host may have issued this step before it heard that the last one had failed.
    boolean inStep = before.status() != Status.OUT_OF_STEP;
    for (long rank = 1; rank < figures.elements() / StepStatistics.LENGTH; rank++) {
      StepStatistics other = StepStatistics.read(figures, rank);
      total = total.plus(other.squares(), other.loss(), other.weight());
      inStep &= other.order() == total.order();
    }
    double divisor = lossFactor.segment().get(ValueLayout.JAVA_FLOAT, 0) * total.weight();
    double norm = Math.sqrt(total.squares() / rules.replicas) / divisor;
    double clip = rules.clipNorm > 0 ? Math.max(1, (norm + 1e-6) / rules.clipNorm) : 1;
    Status status =
        !inStep
            ? Status.OUT_OF_STEP
            : total.weight() == 0
                ? Status.NOTHING_COUNTED
                : Double.isFinite(norm) ? Status.APPLIED : Status.OVERFLOW;
    StepOutcome next = before.then(status, total.loss() / total.weight(), norm, rules.scaling);
    next.write(outcome);
    gradientFactor
        .segment()
        .set(
            ValueLayout.JAVA_FLOAT,
            0,
            status == Status.APPLIED ? (float) (1 / (divisor * clip)) : 0);
    lossFactor
        .segment()
        .set(ValueLayout.JAVA_FLOAT, 0, (float) (next.scale() / rules.expectedWeight));
  }

  @Override
  public List<Launch> launches() {
    LossScaling scaling = rules.scaling;
    return List.of(
        Kernel.of(DecideUpdate.class, "decide.cu", "decide")
            .launch(
                1,
                256,
                figures,
                (int) (figures.elements() / StepStatistics.LENGTH),
                rules.replicas,
                rules.clipNorm,
                rules.expectedWeight,
                scaling.window(),
                scaling.hysteresis(),
                scaling.consecutive() ? 1 : 0,
                scaling.minimum(),
                outcome,
                gradientFactor,
                lossFactor));
  }
}
