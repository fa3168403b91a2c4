package io.zero4j.engine;

import io.zero4j.graph.compile.Collator;
import io.zero4j.graph.compile.InputPipeline;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.LongFunction;

/**
 * A rank's samples for one step. All are read before it begins, since a step that breaks off leaves
 * no weights to save.
 */
final class StepSamples {
  private final InputPipeline.Share share;
  private final long stepSamples;
  private final LongFunction<List<Collator.Sample>> source;
  private final Map<Long, List<Collator.Sample>> microBatches = new HashMap<>();

  /** {@code source} reads the micro-batch that starts at a position of the run. */
  StepSamples(
      InputPipeline.Share share, long stepSamples, LongFunction<List<Collator.Sample>> source) {
    this.share = share;
    this.stepSamples = stepSamples;
    this.source = source;
  }

  /** Reads what it does not hold yet of the step that starts at {@code position}. */
  void read(long position) {
    long end = position + stepSamples;
    microBatches.keySet().removeIf(first -> first < position || first >= end);
    for (long round = position; round < end; round += (long) share.ranks() * share.rows()) {
      microBatches.computeIfAbsent(round + (long) share.rank() * share.rows(), source::apply);
    }
  }

  /** Reads ahead. A failure is left to the step that needs the sample, which reads it again. */
  boolean tryToRead(long position) {
    try {
      read(position);
      return true;
    } catch (RuntimeException _) {
      return false;
    }
  }

  List<Collator.Sample> from(long firstSample) {
    return Objects.requireNonNull(microBatches.get(firstSample));
  }
}
