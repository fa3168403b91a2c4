package io.zero4j.trainer.job;

import io.zero4j.trainer.data.Rows;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.output.HeldOutLoss;
import io.zero4j.trainer.output.StepMetrics;
import java.util.Arrays;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.LongStream;

/**
 * Tells whether a run's weights still train. Finite weights do not prove it: after one step that is
 * far too long they are finite, and every later loss is NaN. All ranks come to the same verdict.
 */
final class Divergence {
  /** A bad batch passes, since its update is skipped. This many in a row are no accident. */
  private static final int MOST_BAD_STEPS = 10;

  /** A loss has exploded at this many times the first, or that of a guess if that is more. */
  private static final double EXPLODED = 10;

  /** The loss of a guess among 22,000 tokens. */
  private static final double GUESS = 10;

  /** What a step says of the weights that it started from. */
  enum Verdict {
    SOUND,
    BAD,
    /** No token of its batch counts. */
    NONE
  }

  private final TrainingJob job;
  private final Samples samples;
  private final RankTrainer trainer;
  private double highestLoss = Double.MAX_VALUE;
  private int badInARow;
  private String symptom = "";
  private boolean updated;

  Divergence(TrainingJob job, Samples samples, RankTrainer trainer) {
    this.job = job;
    this.samples = samples;
    this.trainer = trainer;
  }

  /** Judges a step, whose batch ended at sample {@code position}. */
  Verdict judge(StepMetrics step, long position) {
    if (highestLoss == Double.MAX_VALUE && Double.isFinite(step.loss())) {
      highestLoss = EXPLODED * Math.max(GUESS, step.loss());
    }
    updated |= !step.skipped();
    if (step.skipped() && Double.isNaN(step.loss()) && countsNothing(position)) {
      return Verdict.NONE;
    }
    // A dynamic loss scale overflows now and then by design.
    boolean overflowed =
        step.skipped() && !job.resolved().sharding().precision().lossScaling().isDynamic();
    if (isPlausible(step.loss()) && !overflowed) {
      badInARow = 0;
      return Verdict.SOUND;
    }
    if (badInARow++ == 0) {
      symptom =
          "from step %d on, %s"
              .formatted(
                  step.step(),
                  isPlausible(step.loss()) ? "the gradients are not finite" : lossIs(step.loss()));
    }
    return Verdict.BAD;
  }

  private boolean isPlausible(double loss) {
    return loss <= highestLoss;
  }

  private static String lossIs(double loss) {
    return String.format(Locale.ROOT, "the loss is %.3g", loss);
  }

  private boolean countsNothing(long position) {
    return LongStream.range(position - job.batch().global(), position)
        .mapToObj(samples::read)
        .allMatch(row -> Arrays.stream(row.targets()).allMatch(id -> id == Rows.UNCOUNTED));
  }

  /** What is wrong, if the latest steps were bad. */
  Optional<String> suspicion() {
    return Optional.of(symptom).filter(_ -> badInARow > 0);
  }

  /** Whether so many were bad that the run ends. */
  boolean isHopeless() {
    return badInARow >= MOST_BAD_STEPS;
  }

  /** Whether any step so far has changed the weights. */
  boolean hasUpdated() {
    return updated;
  }

  /**
   * Tries the present weights, which no step has used yet, on a micro-batch of training rows. All
   * ranks call this together.
   *
   * @return what is wrong with them
   */
  Optional<String> probe(long step) {
    long rows = Math.min(samples.perEpoch(), (long) job.batch().micro() * job.mesh().data());
    HeldOutLoss found = trainer.evaluate(samples.rows().slice(0, rows), step);
    return found.tokens() == 0 || isPlausible(found.loss())
        ? Optional.empty()
        : Optional.of("after step %d, %s".formatted(step, lossIs(found.loss())));
  }
}
