package io.zero4j.nd4j.dl4j;

import io.zero4j.engine.Rank;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.UnaryOperator;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;

/**
 * Finds out whether a batch fits its model, while it can still be turned down. DL4J looks at labels
 * only in backward, when gradients are under way, and only a model's own layers know what they
 * take. So the first batch of every shape is scored before it is fitted.
 */
final class BatchValidation {
  private static final double TOLERANCE = 2e-5;

  /** A score times its rows, and the regularization term in that score. */
  private record Score(double total, double penalty) {}

  private final Dl4jModel<?> host;
  private final Rank rank;
  private final List<String> unproved;
  private final Set<String> passed = new HashSet<>();

  /** The most rows on which the unproved classes were seen to keep rows apart. */
  private long provedRows;

  /**
   * Starts with no shape tried.
   *
   * @param unproved the user's own classes, if the model's results on parts of a batch are added up
   */
  BatchValidation(Dl4jModel<?> host, Rank rank, List<String> unproved) {
    this.host = host;
    this.rank = rank;
    this.unproved = unproved;
  }

  /** Throws {@link BadInputException} if DL4J would fail on the batch's shapes, or mix its rows. */
  void run(RankBatch batch) {
    if (!batch.hasLabels()) {
      if (host.needsLabels()) {
        throw new BadInputException(refusal(batch) + "it has no labels, which fit needs");
      }
      return;
    }
    if (!passed.contains(batch.shapes())) {
      score(batch);
      passed.add(batch.shapes());
    }
    if (!unproved.isEmpty() && provedRows < Math.min(2, batch.rows())) {
      requireSumOverRows(batch);
      provedRows = batch.rows();
    }
  }

  /** Always takes the same leases, so that ranks may score different numbers of times. */
  private Score score(RankBatch batch) {
    try {
      double score = host.tryOut(batch.asDataSet());
      return new Score(score * batch.rows(), unproved.isEmpty() ? 0 : host.penalty());
    } catch (RunFailedException ofTheRanks) {
      throw ofTheRanks;
    } catch (RuntimeException failure) {
      throw new BadInputException(refusal(batch) + failure.getMessage(), failure);
    }
  }

  /** More rows must add to the loss just what they give alone. */
  private void requireSumOverRows(RankBatch batch) {
    Score rows = score(batch);
    if (score(batch).total != rows.total) {
      // The model draws random numbers, so its scores tell nothing.
      return;
    }
    long count = Math.min(2, batch.rows());
    UnaryOperator<INDArray> first = all -> all.get(NDArrayIndex.interval(0, count)).dup();
    double more = score(batch.map(first)).total;
    double both = score(batch.map(all -> Nd4j.concat(0, all, first.apply(all)))).total;
    double excess = rows.total + more - both;
    double bound = TOLERANCE * (Math.abs(rows.total) + Math.abs(more));
    // A SameDiffOutputLayer counts the regularization term once a batch, and the others once a row.
    if (Math.abs(excess) > bound && Math.abs(excess - rows.penalty) > bound) {
      throw new BadInputException(
          ("the model's loss is not a sum over rows, so parts of a batch do not add up to it: one of"
                  + " %s mixes rows, or takes their mean. Make it treat each row by itself, or train"
                  + " on one rank without gradient accumulation")
              .formatted(unproved));
    }
  }

  private String refusal(RankBatch batch) {
    return "no rank has fitted this batch, because that of rank %d (%d rows: %s) does not suit the model: "
        .formatted(rank.index(), batch.rows(), batch.shapes());
  }
}
