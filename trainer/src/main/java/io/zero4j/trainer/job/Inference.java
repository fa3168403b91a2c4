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
import java.util.Set;
import java.util.stream.LongStream;

/**
 * A language model between steps: its held-out loss, and a sample. All ranks make the same calls.
 */
final class Inference {
  private final TrainingJob job;
  private final RankLocation site;
  private final TrainingPass pass;
  private final Evaluator evaluator;
  private final Buffer logits;

  Inference(TrainingJob job, RankLocation site, TrainingPass pass, MemoryArena arena) {
    this.job = job;
    this.site = site;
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
        evaluator.evaluate(engine, site, rows.count(), micro, reader, pass::evaluate);
    return new HeldOutLoss(step, mean.loss(), mean.count());
  }

  /**
   * The likeliest ids after {@code prompt}, up to {@code most} or to one of {@code ends}, which is
   * left out.
   */
  int[] generate(Engine engine, int[] prompt, int most, Set<Integer> ends) {
    Generation generation =
        new Generation(
            decoding((int) Math.min(job.sequenceLength(), (long) prompt.length + most)),
            piece -> {
              Evaluator.fetch(engine, piece.run(evaluator.load(engine, piece::describe)), logits);
              float[] values = new float[job.model().vocabulary()];
              logits.read(0, values, 0, values.length);
              return values;
            },
            // Ranks may round differently, and must stop together.
            values ->
                Integer.parseInt(
                    site.share("generation", Integer.toString(Generation.greedy(values)))
                        .getFirst()));
    return Arrays.stream(generation.after(prompt, most, ends))
        .filter(id -> !ends.contains(id))
        .toArray();
  }

  /** In the training pass's memory, with a shorter cache where that is too small. */
  private Decoding decoding(int capacity) {
    Decoding.Plan plan = job.model().decoding(job.type(), capacity);
    return plan.bytes() <= pass.memory().bytes() || capacity == 1
        ? plan.in(pass.memory(), pass.input())
        : decoding(capacity / 2);
  }

  private Sample blank() {
    int[] targets = new int[job.sequenceLength()];
    Arrays.fill(targets, Rows.UNCOUNTED);
    return new Sample(new int[targets.length], targets);
  }
}
