package io.zero4j.graph.compile;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.mesh.MeshAxis;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.schedule.Lane;
import java.lang.foreign.ValueLayout;
import java.util.function.Consumer;

/**
 * Runs forward passes between steps, in the training pass's own memory. It takes forward leases
 * alone, so it changes no gradient, no state and no captured graph. All ranks make the same calls.
 */
public final class Evaluator {
  /** The mean of {@code count} losses. */
  public record Mean(double loss, long count) {}

  private final Buffer input;
  private final Buffer staging;
  private final Buffer factor;
  private final Buffer tally;
  private final Buffer tallyOnHost;

  /** For passes that read {@code input}. */
  public Evaluator(Buffer input, MemoryArena arena) {
    this.input = input;
    staging = arena.reserve(Placement.STAGING, Category.BUFFERS, input.type(), input.elements());
    tallyOnHost = arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.FP64, 2);
    factor = arena.reserve(Category.ACTIVATIONS, DataType.FP32, 1);
    tally = arena.reserve(Category.ACTIVATIONS, DataType.FP64, 2);
  }

  /**
   * The loss over {@code samples}, which the data-parallel ranks share out in micro-batches of
   * {@code rows}. Every rank makes every round, since weights are gathered together, so {@code
   * reader} must give samples that are not counted past the end.
   */
  public Mean evaluate(
      Engine engine,
      RankLocation location,
      long samples,
      int rows,
      InputPipeline.Reader reader,
      Consumer<MicroBatch> pass) {
    engine.lanes().issue(Lane.COMPUTE, new Clear(tally));
    engine.lanes().issue(Lane.COMPUTE, new Clear(factor));
    MeshAxis data = engine.mesh().dataAxis();
    for (long round = 0; round < samples; round += (long) rows * data.size()) {
      long first = round + (long) rows * data.indexOf(location.world().rank());
      pass.accept(load(engine, pinned -> reader.fill(pinned, first)));
    }
    fetch(engine, tally, tallyOnHost);
    double[] own = tallyOnHost.segment().toArray(ValueLayout.JAVA_DOUBLE);
    double losses = 0;
    double count = 0;
    for (String ofRank : location.share("evaluation", own[0] + " " + own[1])) {
      losses += Double.parseDouble(ofRank.substring(0, ofRank.indexOf(' ')));
      count += Double.parseDouble(ofRank.substring(ofRank.indexOf(' ')));
    }
    return new Mean(losses / count, (long) count);
  }

  /**
   * Has {@code fill} write an input into host memory, and returns what to run a pass on it through.
   */
  public MicroBatch load(Engine engine, Consumer<Buffer> fill) {
    engine.lanes().awaitOnHost(staging);
    fill.accept(staging);
    engine.lanes().issue(Lane.COMPUTE, new Copy(staging, input));
    return new InferenceBatch(engine, engine::forward, factor, tally);
  }

  /** Copies a result into pinned memory, and waits for it. */
  public static void fetch(Engine engine, Buffer from, Buffer toHost) {
    engine.lanes().issue(Lane.COMPUTE, new Copy(from, toHost));
    engine.lanes().awaitOnHost(toHost);
  }
}
