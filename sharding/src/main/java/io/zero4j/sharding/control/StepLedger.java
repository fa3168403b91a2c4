package io.zero4j.sharding.control;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.sharding.checkpoint.StepCounts;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.settings.LossScaling;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What the host knows of the steps so far. It reads their outcomes in order, counts the updates,
 * and ends a run that cannot go on.
 */
final class StepLedger {
  private static final int MOST_SKIPS_IN_A_ROW = 100;

  /** A step whose end has been issued. */
  private final class Entry {
    final long step;
    final PublishOutcome published;
    final double learningRateAfterUpdate;
    final double learningRateAfterSkip;
    final List<String> collectives;
    IssuedStep.@Nullable End end;

    Entry(
        long step,
        PublishOutcome published,
        double learningRateAfterUpdate,
        double learningRateAfterSkip,
        List<String> collectives) {
      this.step = step;
      this.published = published;
      this.learningRateAfterUpdate = learningRateAfterUpdate;
      this.learningRateAfterSkip = learningRateAfterSkip;
      this.collectives = collectives;
    }

    IssuedStep.End await() {
      while (end == null) {
        readOldest();
      }
      return end;
    }
  }

  private final Wiring wiring;
  private final LossScaling scaling;
  private final Deque<Entry> unread = new ArrayDeque<>();
  private @Nullable RunFailedException failure;
  private StepOutcome latest;
  private long steps;
  private long updates;
  private int skipsInARow;

  StepLedger(Wiring wiring) {
    this.wiring = wiring;
    scaling = wiring.precision().lossScaling();
    latest = StepOutcome.initial(scaling);
  }

  /**
   * Enters the next step.
   *
   * @param learningRateAfterUpdate its learning rate if the step before is applied
   * @param collectives this rank's since the step before, to name the first that differs
   */
  IssuedStep add(
      PublishOutcome published,
      double learningRateAfterUpdate,
      double learningRateAfterSkip,
      List<String> collectives) {
    Entry entry =
        new Entry(++steps, published, learningRateAfterUpdate, learningRateAfterSkip, collectives);
    unread.addLast(entry);
    return new IssuedStep(steps, entry::await);
  }

  /** Waits until at most {@code steps} are unread, and throws if one has failed. */
  void awaitAllBut(int steps) {
    while (unread.size() > steps || failure != null) {
      readOldest();
    }
  }

  private void readOldest() {
    if (failure != null) {
      throw new RunFailedException(String.valueOf(failure.getMessage()), failure);
    }
    Entry entry = unread.removeFirst();
    try {
      wiring.lanes().awaitOnHost(entry.published.onHost());
      double learningRate =
          latest.isApplied() ? entry.learningRateAfterUpdate : entry.learningRateAfterSkip;
      latest = StepOutcome.read(entry.published.onHost());
      book(entry);
      entry.end = new IssuedStep.End(latest, learningRate, entry.published.nanos());
    } catch (RunFailedException first) {
      failure = first;
      throw first;
    }
  }

  private void book(Entry entry) {
    skipsInARow = latest.isApplied() ? 0 : skipsInARow + 1;
    switch (latest.status()) {
      case APPLIED -> updates++;
      case OUT_OF_STEP ->
          throw Collective.outOfStep(
              wiring
                  .location()
                  .firstDifference(entry.collectives)
                  .orElse("their collectives differ"));
      case OVERFLOW_AT_LOWEST_SCALE ->
          throw new RunFailedException(
              "step "
                  + entry.step
                  + " has gradients that are not finite even at the lowest loss scale, "
                  + latest.scale()
                  + ": lower the learning rate, or train in bf16");
      case OVERFLOW, NOTHING_COUNTED -> {
        if (skipsInARow >= MOST_SKIPS_IN_A_ROW) {
          throw new RunFailedException(
              skipsInARow
                  + " steps in a row were skipped, up to step "
                  + entry.step
                  + (latest.status() == StepOutcome.Status.OVERFLOW
                      ? ", because their gradients are not finite: lower the learning rate or the loss scale, and check the data"
                      : ", because no micro-batch had any weight: check the data"));
        }
      }
    }
  }

  /** The steps entered, read or not. */
  long steps() {
    return steps;
  }

  /** The updates applied in the steps that have been read. */
  long updates() {
    return updates;
  }

  int unreadSteps() {
    return unread.size();
  }

  /** Waits for all steps, and says what the next starts from. */
  StepOutcome latest() {
    awaitAllBut(0);
    return latest;
  }

  /** The same, for a checkpoint. */
  StepCounts progress() {
    StepOutcome now = latest();
    double scale = scaling.isDynamic() ? now.scale() : 0;
    return new StepCounts(steps, updates, skipsInARow, scale, now.patience(), now.calm());
  }

  /** The reverse of {@link #progress}. The loss scale is kept only if it was and is dynamic. */
  void resume(StepCounts from) {
    awaitAllBut(0);
    double scale = from.lossScale();
    latest =
        scaling.isDynamic() && scale > 0
            ? new StepOutcome(
                StepOutcome.Status.APPLIED, 0, 0, scale, scale, from.patience(), from.calm())
            : StepOutcome.initial(scaling);
    steps = from.steps();
    updates = from.updates();
    skipsInARow = from.skipsInRow();
  }
}
