package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.program.LoweredInference;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.UserWarnings;
import io.zero4j.runtime.BadInputException;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import org.deeplearning4j.nn.api.FwdPassType;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;

/** Outputs and scores, on zero4j's kernels where the model must use those. */
public final class Predictions {
  private final Dl4jModel<?> host;
  private final Shards shards;
  private final Runnable beforeNd4j;
  private final @Nullable LoweredInference lowered;
  private boolean warned;
  private boolean bypassed;

  Predictions(
      Dl4jModel<?> host, Shards shards, Runnable beforeNd4j, @Nullable LoweredInference lowered) {
    this.host = host;
    this.beforeNd4j = beforeNd4j;
    this.shards = shards;
    this.lowered = lowered;
  }

  /**
   * How outputs are asked for.
   *
   * @param plain whether all are, as in inference, with no mask left in the layers
   */
  public record Call(FwdPassType type, boolean plain) {}

  /**
   * All outputs.
   *
   * @param stock DL4J's own way to them
   */
  public INDArray[] outputs(Call call, RankBatch batch, Supplier<INDArray[]> stock) {
    if (call.plain && call.type == FwdPassType.RNN_TIMESTEP) {
      return predict(batch, (passes, rows) -> RecurrentStates.timeStep(host, passes, rows), stock);
    }
    return call.plain && call.type == FwdPassType.STANDARD
        ? predict(batch, LoweredInference::outputs, stock)
        : onNd4j(stock);
  }

  /** The same for a network, which has one. */
  public INDArray output(Call call, RankBatch batch, Supplier<INDArray> stock) {
    return outputs(call, batch, () -> new INDArray[] {stock.get()})[0];
  }

  /** The mean loss, with the regularization terms. */
  public double score(boolean training, RankBatch batch, Supplier<Double> stock) {
    ShardedModel.requireRows(batch.rows() == 0 ? null : batch);
    return training ? onNd4j(stock) : predict(batch, LoweredInference::score, stock);
  }

  /** Runs something that wants DL4J's own check of a batch. */
  void leavingToNd4j(Runnable validation) {
    bypassed = true;
    try {
      validation.run();
    } finally {
      bypassed = false;
    }
  }

  private <T> T onNd4j(Supplier<T> stock) {
    beforeNd4j.run();
    return stock.get();
  }

  private <T> T predict(
      RankBatch batch,
      BiFunction<LoweredInference, MultiDataSet, Supplier<T>> planner,
      Supplier<T> stock) {
    if (lowered == null || bypassed || batch.rows() == 0) {
      return onNd4j(stock);
    }
    shards.requireOpen();
    shards.weightCopies().writeBack();
    Supplier<T> planned;
    try {
      planned = planner.apply(lowered, batch.asDataSet());
    } catch (BadInputException | IllegalArgumentException misfit) {
      // DL4J has the words for a batch that does not suit the model at all.
      T result = onNd4j(stock);
      if (!warned) {
        warned = true;
        UserWarnings.warn(
            "ND4J computes this batch on the CPU, because it cannot be lowered: "
                + misfit.getMessage());
      }
      return result;
    }
    return planned.get();
  }
}
