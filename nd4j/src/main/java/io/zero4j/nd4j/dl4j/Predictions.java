package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.program.LoweredInference;
import io.zero4j.nd4j.shard.Notices;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.runtime.BadInputException;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;

/** Outputs and scores, on zero4j's kernels where the model must use those. */
public final class Predictions {
  private final Shards shards;
  private final @Nullable LoweredInference lowered;
  private boolean warned;
  private boolean bypassed;

  Predictions(Shards shards, @Nullable LoweredInference lowered) {
    this.shards = shards;
    this.lowered = lowered;
  }

  /**
   * All outputs.
   *
   * @param plain whether they are asked for as in inference, with no state or mask left in the
   *     layers
   * @param stock DL4J's own way to them
   */
  public INDArray[] outputs(boolean plain, RankBatch batch, Supplier<INDArray[]> stock) {
    return plain ? predict(batch, LoweredInference::outputs, stock) : stock.get();
  }

  /** The same for a network, which has one. */
  public INDArray output(boolean plain, RankBatch batch, Supplier<INDArray> stock) {
    return outputs(plain, batch, () -> new INDArray[] {stock.get()})[0];
  }

  /** The mean loss, with the regularization terms. */
  public double score(boolean training, RankBatch batch, Supplier<Double> stock) {
    ShardedModel.requireRows(batch.rows() == 0 ? null : batch);
    return training ? stock.get() : predict(batch, LoweredInference::score, stock);
  }

  /** Runs something that wants DL4J's own verdict on a batch. */
  void leavingToNd4j(Runnable trial) {
    bypassed = true;
    try {
      trial.run();
    } finally {
      bypassed = false;
    }
  }

  private <T> T predict(
      RankBatch batch,
      BiFunction<LoweredInference, MultiDataSet, Supplier<T>> planner,
      Supplier<T> stock) {
    if (lowered == null || bypassed || batch.rows() == 0) {
      return stock.get();
    }
    shards.requireOpen();
    shards.loans().writeBack();
    Supplier<T> planned;
    try {
      planned = planner.apply(lowered, batch.asDataSet());
    } catch (BadInputException | IllegalArgumentException misfit) {
      // DL4J has the words for a batch that does not suit the model at all.
      T result = stock.get();
      if (!warned) {
        warned = true;
        Notices.warn(
            "ND4J computes this batch on the CPU, because it cannot be lowered: "
                + misfit.getMessage());
      }
      return result;
    }
    return planned.get();
  }
}
