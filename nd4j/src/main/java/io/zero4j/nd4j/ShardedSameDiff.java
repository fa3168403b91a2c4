package io.zero4j.nd4j;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.samediff.EngineListener;
import io.zero4j.runtime.BadInputException;
import java.nio.file.Path;
import java.util.Map;
import org.nd4j.autodiff.samediff.SameDiff;

/**
 * Shards the training state of a {@link SameDiff} graph, whose own {@code fit} and {@code output}
 * then work as before. Each rank builds a graph of its own, and fits its own rows.
 *
 * {@snippet :
 * try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, config, rank)) {
 *   sd.fit(Batches.split(batches(), rank), epochs);
 *   SameDiff whole = sharded.consolidate();
 * }
 * }
 *
 * <p>All ranks call together whatever trains or sets variables, and at stage 3 also whatever uses
 * or reads them. After {@link #close} the graph's variables throw when they are used.
 */
public final class ShardedSameDiff implements AutoCloseable {
  private final EngineListener engineListener;

  private ShardedSameDiff(EngineListener engineListener) {
    this.engineListener = engineListener;
  }

  /**
   * Takes over a finished graph that has its training config, with rank 0's variables. All ranks
   * call this together. It also turns off ND4J's cache of arrays and mends the gradient of {@code
   * gather}, for all graphs in this JVM.
   *
   * @throws BadInputException on several ranks or with gradient accumulation, unless the graph
   *     shows that its loss is a mean or a sum of terms that each depend on one row
   */
  public static ShardedSameDiff of(SameDiff graph, ZeroConfig config, Rank rank) {
    return new ShardedSameDiff(new EngineListener(graph, null, config, rank));
  }

  /**
   * The same for a loss whose averaging the caller states, vouching for the ops that the rows
   * cannot be followed through. One that is seen to mix rows is still refused.
   */
  public static ShardedSameDiff of(
      SameDiff graph, Averaging averaging, ZeroConfig config, Rank rank) {
    return new ShardedSameDiff(new EngineListener(graph, averaging, config, rank));
  }

  /**
   * A plain graph with the present variables and a fresh updater. At stage 3 all ranks call this
   * together.
   */
  public SameDiff consolidate() {
    return consolidate(false);
  }

  /**
   * As {@link #consolidate()}, with the updater's state if asked for; for that all ranks call this
   * together.
   *
   * @throws BadInputException if that is the state of the config's optimizer
   */
  public SameDiff consolidate(boolean withUpdaterState) {
    return engineListener.consolidate(withUpdaterState);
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
    engineListener.steps().save(folder, own);
  }

  /**
   * Goes on from a checkpoint of the same model. All ranks call this together, between steps.
   *
   * @return the caller's own state, as it was saved
   * @throws BadInputException with nothing changed, if it is damaged, or of another model or
   *     updater
   */
  public Map<String, String> loadCheckpoint(Path folder) {
    return engineListener.steps().load(folder);
  }

  /** What it trains with: {@code "zero4j"} or {@code "nd4j"}, as in {@code runtime.kernels}. */
  public String kernels() {
    return engineListener.kernels().word();
  }

  /** Frees the shards, once all ranks have come to close. Closing again does nothing. */
  @Override
  public void close() {
    engineListener.close();
  }
}
