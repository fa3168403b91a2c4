package io.zero4j.trainer.job;

import io.zero4j.graph.compile.Evaluator;
import io.zero4j.graph.compile.InputPipeline;
import io.zero4j.models.TrainingPass;
import io.zero4j.models.TrainingPass.Sample;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.device.Site;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.trainer.data.Rows;
import io.zero4j.trainer.output.HeldOutLoss;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.OptionalInt;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * A language model between steps: its held-out loss, and a sample. All ranks make the same calls.
 */
final class Inference {
  /** A generated sample runs at a multiple of this length, so that few shapes are ever tuned. */
  private static final int LENGTH_STEP = 64;

  private final TrainingJob job;
  private final Site site;
  private final TrainingPass pass;
  private final Evaluator evaluator;
  private final Buffer logits;

  Inference(TrainingJob job, Site site, TrainingPass pass, MemoryArena arena) {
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
                    .mapToObj(row -> row < rows.count() ? rows.read(row) : uncounted(new int[0]))
                    .toList(),
                0,
                0);
    Evaluator.Mean mean =
        evaluator.evaluate(engine, site, rows.count(), micro, reader, pass::evaluate);
    return new HeldOutLoss(step, mean.loss(), mean.count());
  }

  /**
   * The likeliest ids after {@code prompt}, one by one, up to {@code most} or to {@code end}. Each
   * sees as many ids before it as a training sample holds.
   */
  int[] generate(Engine engine, int[] prompt, int most, OptionalInt end) {
    int length =
        (int)
            Math.min(job.sequenceLength(), Sizes.roundUp((long) prompt.length + most, LENGTH_STEP));
    int[] ids = Arrays.copyOf(prompt, prompt.length + most);
    int count = prompt.length;
    for (; count < ids.length; count++) {
      int[] seen = Arrays.copyOfRange(ids, Math.max(0, count - length), count);
      List<Sample> samples = Collections.nCopies(job.batch().micro(), uncounted(seen));
      MicroBatch batch = evaluator.load(engine, pinned -> pass.describe(pinned, samples, 0, 0));
      Evaluator.fetch(engine, pass.predict(batch, length, seen.length - 1), logits);
      // Ranks may round differently, and must stop together.
      ids[count] =
          Integer.parseInt(site.share("generation", Integer.toString(likeliest())).getFirst());
      if (end.equals(OptionalInt.of(ids[count]))) {
        break;
      }
    }
    return Arrays.copyOfRange(ids, prompt.length, count);
  }

  private int likeliest() {
    float[] values = new float[job.model().vocabulary()];
    logits.read(0, values, 0, values.length);
    return IntStream.range(0, values.length)
        .reduce(0, (best, id) -> values[id] > values[best] ? id : best);
  }

  private Sample uncounted(int[] ids) {
    int[] targets = new int[job.sequenceLength()];
    Arrays.fill(targets, Rows.UNCOUNTED);
    return new Sample(Arrays.copyOf(ids, targets.length), targets);
  }
}
