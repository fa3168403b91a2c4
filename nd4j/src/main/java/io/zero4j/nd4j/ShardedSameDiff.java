package io.zero4j.nd4j;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.samediff.Takeover;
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
  private final Takeover takeover;

  private ShardedSameDiff(Takeover takeover) {
    this.takeover = takeover;
  }

  /**
   * Takes over a finished graph that has its training config, with rank 0's variables. All ranks
   * call this together.
   *
   * @throws io.zero4j.runtime.BadInputException if the graph does not show whether its loss is a
   *     mean or a sum
   */
  public static ShardedSameDiff of(SameDiff graph, ZeroConfig config, Rank rank) {
    return new ShardedSameDiff(new Takeover(graph, null, config, rank));
  }

  /** The same for a loss whose averaging the caller states. */
  public static ShardedSameDiff of(
      SameDiff graph, Averaging averaging, ZeroConfig config, Rank rank) {
    return new ShardedSameDiff(new Takeover(graph, averaging, config, rank));
  }

  /**
   * A plain graph with the present variables and a fresh updater. At stage 3 all ranks call this
   * together.
   */
  public SameDiff consolidate() {
    return consolidate(false);
  }

  /** The same, with the updater's state if asked for; for that all ranks call this together. */
  public SameDiff consolidate(boolean withUpdaterState) {
    return takeover.consolidate(withUpdaterState);
  }

  /** See {@link ShardedNetwork#saveCheckpoint}. */
  public void saveCheckpoint(Path folder) {
    saveCheckpoint(folder, Map.of());
  }

  /** The same with the caller's own state, such as its place in the data, which a load returns. */
  public void saveCheckpoint(Path folder, Map<String, String> own) {
    takeover.steps().save(folder, own);
  }

  /** See {@link ShardedNetwork#loadCheckpoint}. */
  public Map<String, String> loadCheckpoint(Path folder) {
    return takeover.steps().load(folder);
  }

  /** Frees the shards. */
  @Override
  public void close() {
    takeover.close();
  }
}
