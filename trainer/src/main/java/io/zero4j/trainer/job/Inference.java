package io.zero4j.trainer.job;

import io.zero4j.graph.compile.Evaluator;
import io.zero4j.graph.compile.InputPipeline;
import io.zero4j.models.Decoding;
import io.zero4j.models.Generation;
import io.zero4j.models.TrainingPass;
import io.zero4j.models.TrainingPass.Sample;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.sharding.Engine;
import io.zero4j.trainer.data.Rows;
import io.zero4j.trainer.output.HeldOutLoss;
import java.util.Arrays;
import java.util.Optional;
import java.util.Set;
import java.util.stream.LongStream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A language model between steps: its held-out loss, and a sample. All ranks make the same calls.
 */
final class Inference {
  private static final Logger LOG = LoggerFactory.getLogger(Inference.class);

  private final TrainingJob job;
  private final RankLocation location;
  private final TrainingPass pass;
  private final Evaluator evaluator;
  private final Buffer logits;

  Inference(TrainingJob job, RankLocation location, TrainingPass pass, MemoryArena arena) {
    this.job = job;
    this.location = location;
    this.pass = pass;
    evaluator = new Evaluator(pass.input(), arena);
    logits =
        arena.reserve(Placement.STAGING, Category.BUFFERS, job.type(), job.model().vocabulary());
  }

  /** The loss over all counted tokens of {@code rows}, which the ranks share out. */
  HeldOutLoss evaluate(Engine engine, Rows rows, long step) {
    int micro = job.batch().micro();
    InputPipeline.Reader reader =
        (pinned, first) ->
            pass.describe(
                pinned,
                LongStream.range(first, first + micro)
                    .mapToObj(row -> row < rows.count() ? rows.read(row) : blank())
                    .toList(),
                0,
                0);
    Evaluator.Mean mean =
        evaluator.evaluate(engine, location, rows.count(), micro, reader, pass::evaluate);
    return new HeldOutLoss(step, mean.loss(), mean.count());
  }

  /**
   * The likeliest ids after {@code prompt}, up to {@code most} or to one of {@code ends}, which is
   * left out.
   */
  int[] generate(Engine engine, int[] prompt, int most, Set<Integer> ends) {
    int wanted = (int) Math.min(job.sequenceLength(), (long) prompt.length + most);
    Optional<Decoding> decoding = decoding(wanted);
    int capacity = decoding.map(Decoding::capacity).orElse(0);
    if (capacity < wanted && location.world().rank() == 0) {
      LOG.warn(
          "The run's activations have room for a cache of {} tokens, not {}, so the sample is made from less of its text, if any. zero4j generate has no such limit",
          capacity,
          wanted);
    }
    if (decoding.isEmpty()) {
      return new int[0];
    }
    Generation generation =
        new Generation(
            decoding.get(),
            piece -> {
              Evaluator.fetch(engine, piece.run(evaluator.load(engine, piece::describe)), logits);
              float[] values = new float[job.model().vocabulary()];
              logits.read(0, values, 0, values.length);
              return values;
            },
            // Ranks may round differently, and must stop together.
            values ->
                Integer.parseInt(
                    location
                        .share("generation", Integer.toString(Generation.greedy(values)))
                        .getFirst()));
    return Arrays.stream(generation.after(prompt, most, ends))
        .filter(id -> !ends.contains(id))
        .toArray();
  }

  /** In the training pass's memory, with a shorter cache where that is too small. */
  private Optional<Decoding> decoding(int wanted) {
    for (int capacity = wanted; capacity > 0; capacity /= 2) {
      Decoding.Plan plan = job.model().decoding(job.type(), capacity);
      if (plan.bytes() <= pass.memory().bytes() || plan.leastBytes() <= pass.memory().bytes()) {
        return Optional.of(plan.in(pass.memory(), pass.input()));
      }
    }
    return Optional.empty();
  }

  private Sample blank() {
    int[] targets = new int[job.sequenceLength()];
    Arrays.fill(targets, Rows.UNCOUNTED);
    return new Sample(new int[targets.length], targets);
  }
}
