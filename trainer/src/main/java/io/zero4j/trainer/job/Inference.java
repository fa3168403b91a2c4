package io.zero4j.trainer.job;

import io.zero4j.models.TrainingPass;
import io.zero4j.models.TrainingPass.Sample;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Site;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.trainer.data.Rows;
import io.zero4j.trainer.output.HeldOutLoss;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.OptionalInt;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * Runs the model forward between steps, in the training pass's own memory. It takes forward leases
 * alone, so it changes no gradient, no state and no captured graph. All ranks make the same calls.
 */
final class Inference {
  /** A generated sample runs at a multiple of this length, so that few shapes are ever tuned. */
  private static final int LENGTH_STEP = 64;

  private final TrainingJob job;
  private final Site site;
  private final TrainingPass pass;
  private final Buffer input;
  private final Buffer logits;
  private final Buffer factor;
  private final Buffer tally;
  private final Buffer tallyOnHost;

  Inference(TrainingJob job, Site site, TrainingPass pass, MemoryArena arena) {
    this.job = job;
    this.site = site;
    this.pass = pass;
    input =
        arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.INT32, pass.input().elements());
    logits =
        arena.reserve(Placement.STAGING, Category.BUFFERS, job.type(), job.model().vocabulary());
    tallyOnHost = arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.FP64, 2);
    factor = arena.reserve(Category.ACTIVATIONS, DataType.FP32, 1);
    tally = arena.reserve(Category.ACTIVATIONS, DataType.FP64, 2);
  }

  /** The loss over all counted tokens of {@code rows}, which the ranks share out. */
  HeldOutLoss evaluate(Engine engine, Rows rows, long step) {
    Lanes lanes = engine.lanes();
    lanes.issue(Lane.COMPUTE, new Clear(tally));
    lanes.issue(Lane.COMPUTE, new Clear(factor));
    int micro = job.batch().micro();
    // Every rank makes every round, with blank rows at the end, since weights are gathered
    // together.
    for (long round = 0; round < rows.count(); round += (long) micro * job.ranks()) {
      long first = round + (long) micro * site.world().rank();
      load(
          lanes,
          LongStream.range(first, first + micro)
              .mapToObj(row -> row < rows.count() ? rows.read(row) : uncounted(new int[0]))
              .toList());
      pass.evaluate(new ForwardOnly(engine, factor, tally));
    }
    fetch(lanes, tally, tallyOnHost);
    double[] own = tallyOnHost.segment().toArray(ValueLayout.JAVA_DOUBLE);
    double losses = 0;
    double tokens = 0;
    for (String ofRank : site.share("evaluation", own[0] + " " + own[1])) {
      losses += Double.parseDouble(ofRank.substring(0, ofRank.indexOf(' ')));
      tokens += Double.parseDouble(ofRank.substring(ofRank.indexOf(' ')));
    }
    return new HeldOutLoss(step, losses / tokens, (long) tokens);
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
      load(engine.lanes(), Collections.nCopies(job.batch().micro(), uncounted(seen)));
      fetch(
          engine.lanes(),
          pass.predict(new ForwardOnly(engine, factor, tally), length, seen.length - 1),
          logits);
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

  private void load(Lanes lanes, List<Sample> samples) {
    lanes.awaitOnHost(input);
    pass.describe(input, samples, 0, 0);
    lanes.issue(Lane.COMPUTE, new Copy(input, pass.input()));
  }

  private static void fetch(Lanes lanes, Buffer from, Buffer toHost) {
    lanes.issue(Lane.COMPUTE, new Copy(from, toHost));
    lanes.awaitOnHost(toHost);
  }

  /** The engine, for a pass that has no backward. */
  private record ForwardOnly(Engine engine, Buffer lossFactor, Buffer tally) implements MicroBatch {
    @Override
    public Lease forward(Unit unit) {
      return engine.forward(unit);
    }

    @Override
    public Lease backward(Unit unit) {
      throw new IllegalStateException("inference has no backward pass");
    }

    @Override
    public Lease gradients(Unit unit) {
      return backward(unit);
    }

    @Override
    public void launch(Op op) {
      engine.lanes().issue(Lane.COMPUTE, op);
    }
  }
}
