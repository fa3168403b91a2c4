package io.zero4j.nd4j;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.shard.GradientQueue;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.StepCounter;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.nd4j.shard.Tensor;
import io.zero4j.nd4j.standin.AdoptedArrays;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.StepResult;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.NoOp;

/**
 * Shards the training state of a hand-written ND4J loop. The arrays that it wraps stay the loop's
 * own objects, but from then on view the engine's memory, so no step copies a weight.
 *
 * {@snippet :
 * try (ZeroOptimizer optimizer = ZeroOptimizer.wrap(new Adam(1e-3), Map.of("w", w), config, rank)) {
 *   INDArray error;
 *   try (ZeroOptimizer.Lease lease = optimizer.lease("w")) {
 *     error = x.mmul(w).subi(y);
 *   }
 *   optimizer.step(Map.of("w", x.transpose().mmul(error)), x.rows());
 * }
 * }
 *
 * <p>Below stage 3 the arrays can be read at any time, and keep their last values after {@link
 * #close}. At stage 3 they can be read only under a {@link #lease}, and otherwise throw. Change
 * them with {@link #set}, never in place.
 *
 * <p>Names that agree up to their last dot, such as {@code fc1.weight} and {@code fc1.bias}, form a
 * layer, which is gathered and reduced as one. List layers in the order of forward, in a map that
 * keeps its order; any other map is sorted by name.
 */
public final class ZeroOptimizer implements AutoCloseable {
  /** Whole weights on loan. At stage 3 they, and all views of them, throw once it is closed. */
  public interface Lease extends AutoCloseable {
    /** Gives the weights back. */
    @Override
    void close();
  }

  private final AdoptedArrays arrays;
  private final Shards shards;
  private final GradientQueue gradientQueue;
  private final StepCounter steps;
  private final Counters counters = new Counters();

  private ZeroOptimizer(
      IUpdater updater, Map<String, INDArray> parameters, ZeroConfig config, Rank rank) {
    Supported.requireCpu(rank);
    arrays = new AdoptedArrays(updater, parameters, config, rank);
    shards = arrays.shards();
    gradientQueue = new GradientQueue(shards);
    steps = new StepCounter(shards, counters, true, 0);
  }

  /**
   * Takes over the arrays, with rank 0's values. All ranks call this together, each with arrays of
   * its own. An optimizer in the config is ignored, with a warning.
   *
   * @param updater is read at every step, so a changed learning rate takes effect
   * @param parameters fp32 arrays that are not views; a view made of one before this call keeps its
   *     old values
   */
  public static ZeroOptimizer wrap(
      IUpdater updater, Map<String, INDArray> parameters, ZeroConfig config, Rank rank) {
    return new ZeroOptimizer(updater, parameters, config, rank);
  }

  /** The same with the config's optimizer and scheduler. */
  public static ZeroOptimizer wrap(Map<String, INDArray> parameters, ZeroConfig config, Rank rank) {
    ZeroOptimizer optimizer = new ZeroOptimizer(new NoOp(), parameters, config, rank);
    if (!optimizer.shards.usesConfigOptimizer()) {
      optimizer.arrays.giveBack();
      throw new BadInputException(
          "the config names no optimizer: set optimizer.type, or pass an IUpdater");
    }
    return optimizer;
  }

  /**
   * Makes these arrays, and the others of their layers, readable until the lease is closed. At
   * stage 3 all ranks take the same leases in the same order.
   */
  public Lease lease(String... names) {
    return arrays.lease(List.of(names))::run;
  }

  /**
   * Hands over one gradient of the current batch as soon as it is known, so that it can be reduced
   * and freed during backward. The array may be reused at once.
   */
  public void gradient(String name, INDArray gradient) {
    Tensor tensor = arrays.tensor(name);
    INDArray shaped = tensor.shaped(gradient);
    begin();
    gradientQueue.add(tensor, shaped, 1);
  }

  /** {@link #step(Map, double)} for gradients of a mean loss, over batches of equal size. */
  public Optional<StepResult> step(Map<String, INDArray> gradients) {
    return step(gradients, 1);
  }

  /** Hands over gradients, and then ends the batch with {@link #step(double)}. */
  public Optional<StepResult> step(Map<String, INDArray> gradients, double rows) {
    requireEndable(rows);
    Map<Tensor, INDArray> checked = new HashMap<>();
    gradients.forEach(
        (name, gradient) -> checked.put(arrays.tensor(name), arrays.tensor(name).shaped(gradient)));
    counters.latest = null;
    if (rows == 0 && checked.isEmpty() && !steps.inPass()) {
      steps.sitOut();
    } else {
      begin();
      checked.forEach((tensor, gradient) -> gradientQueue.keep(tensor, gradient, 1));
      gradientQueue.end();
      steps.end(rows);
    }
    return Optional.ofNullable(counters.latest);
  }

  /**
   * Ends a batch. The update uses the sum of all ranks' gradients divided by the sum of their rows,
   * and a gradient that was not handed over is zero. All ranks call this together.
   *
   * @param rows what the loss is the sum over; 0 on a rank without data, which takes no leases
   * @return empty while the config's {@code gradient_accumulation_steps} are not yet full
   */
  public Optional<StepResult> step(double rows) {
    return step(Map.of(), rows);
  }

  /**
   * Ends an epoch: goes along with the ranks that still have batches until all have called this,
   * and then applies what has accumulated.
   */
  public void endEpoch() {
    requireEndable(0);
    steps.endData();
    counters.epoch++;
  }

  private void requireEndable(double rows) {
    arrays.requireNoLease("end a batch");
    if (!Double.isFinite(rows) || rows < 0) {
      throw new BadInputException("a batch cannot have " + rows + " rows");
    }
  }

  private void begin() {
    if (!steps.inPass()) {
      steps.begin();
    }
  }

  /** A copy of an array's present values. At stage 3 all ranks call this together. */
  public INDArray get(String name) {
    return arrays.get(name);
  }

  /**
   * Sets an array to rank 0's values, and leaves its updater state. All ranks call this together.
   */
  public void set(String name, INDArray values) {
    arrays.set(name, values);
  }

  /**
   * Saves weights, updater state, counters and random state as a sharded checkpoint, which any
   * number of ranks can load at any stage. The files are written in the background. All ranks call
   * this together, between steps.
   *
   * @param folder new or empty, on a file system that all ranks share
   */
  public void saveCheckpoint(Path folder) {
    saveCheckpoint(folder, Map.of());
  }

  /**
   * As {@link #saveCheckpoint(Path)}, with the caller's own state, such as its place in the data.
   *
   * @param own rank 0's is kept; no key may start with {@code nd4j.}
   */
  public void saveCheckpoint(Path folder, Map<String, String> own) {
    steps.save(folder, own);
  }

  /**
   * Goes on from a checkpoint of the same model. All ranks call this together, between steps.
   *
   * @return the caller's own state, as it was saved
   * @throws BadInputException with nothing changed, if it is damaged, or of another model or
   *     updater
   */
  public Map<String, String> loadCheckpoint(Path folder) {
    return steps.load(folder);
  }

  /** Frees the shards, once all ranks have come to close. Closing again does nothing. */
  @Override
  public void close() {
    arrays.close();
  }

  /** What the updater's schedules go by. */
  private static final class Counters implements StepCounter.Client {
    private int updates;
    private int epoch;
    private @Nullable StepResult latest;

    @Override
    public int iteration() {
      return updates;
    }

    @Override
    public int epoch() {
      return epoch;
    }

    @Override
    public void resume(int iteration, int savedEpoch) {
      updates = iteration;
      epoch = savedEpoch;
    }

    @Override
    public void stepped(StepResult result, double rows, double[] figures) {
      latest = result;
      updates += result.skipped() ? 0 : 1;
    }
  }
}
