package io.zero4j.sharding.control;

import io.zero4j.sharding.StepResult;
import java.util.Locale;
import java.util.function.Supplier;

/** A step that the device has been given, and may not have ended. */
public final class IssuedStep implements StepResult {
  /** All that the host learns when a step ends. */
  record End(StepOutcome outcome, double learningRate, long nanos) {}

  private final long step;
  private final Supplier<End> end;

  /** {@code end} waits for the step, and throws if it failed. */
  IssuedStep(long step, Supplier<End> end) {
    this.step = step;
    this.end = end;
  }

  @Override
  public long step() {
    return step;
  }

  @Override
  public double loss() {
    return end.get().outcome.loss();
  }

  @Override
  public double gradientNorm() {
    return end.get().outcome.norm();
  }

  @Override
  public double learningRate() {
    return end.get().learningRate;
  }

  @Override
  public double lossScale() {
    return end.get().outcome.usedScale();
  }

  @Override
  public boolean skipped() {
    return !end.get().outcome.isApplied();
  }

  /** When it ended, on the device's clock. Only the difference between two steps means anything. */
  public long endNanos() {
    return end.get().nanos;
  }

  @Override
  public String toString() {
    return String.format(
        Locale.ROOT,
        "step %d: loss %.4f, gradient norm %.4g, rate %.3g%s",
        step,
        loss(),
        gradientNorm(),
        learningRate(),
        skipped() ? ", skipped" : "");
  }
}
