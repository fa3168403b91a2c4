package io.zero4j.nd4j.deal;

import io.zero4j.nd4j.array.Flat;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.DataSet;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Checksums of what a rank has read from a source that all ranks must see alike. An iterator cannot
 * talk to other ranks, since one rank may use it alone. So it leaves its order with its thread, and
 * a wrapper compares that when the ranks next meet.
 *
 * @param turn counts from 1, and the end of the source is a turn
 */
public record Order(int turn, int features, int labels) {
  /** Before the first turn. */
  static final Order START = new Order(0, 0, 0);

  private static final ThreadLocal<Order> LATEST = ThreadLocal.withInitial(() -> START);

  /** The order up to the batch that this thread was dealt last. */
  public static Order latest() {
    return LATEST.get();
  }

  void publish() {
    LATEST.set(this);
  }

  Order nextTurn() {
    return new Order(turn + 1, features, labels);
  }

  /** This order, followed by one batch of either kind. */
  Order then(Object batch) {
    MultiDataSet arrays =
        batch instanceof DataSet single ? single.toMultiDataSet() : (MultiDataSet) batch;
    int ofFeatures = checksum(arrays.getFeatures());
    int ofLabels = checksum(arrays.getLabels());
    return new Order(
        turn, 31 * features + ofFeatures, 31 * labels + (ofLabels == 0 ? ofFeatures : ofLabels));
  }

  private static int checksum(@Nullable INDArray @Nullable [] arrays) {
    int sum = 0;
    for (int i = 0; arrays != null && i < arrays.length; i++) {
      INDArray array = arrays[i];
      if (array != null && !array.isEmpty() && !array.isS()) {
        Nd4j.getCompressor().autoDecompress(array);
        sum = 31 * sum + (int) Flat.checksum(array.isView() ? array.dup() : array);
      }
    }
    return sum;
  }

  /**
   * Compares the ranks that are at the same turn. Features or labels alone differ under most random
   * augmentation, and both under some, so a difference is no proof of a mistake.
   *
   * @param ranks in rank order
   * @return a warning, if both differ
   */
  public static Optional<String> difference(List<Order> ranks) {
    Order first = ranks.getFirst();
    return ranks.stream()
        .filter(other -> other.turn == first.turn)
        .filter(other -> other.features != first.features && other.labels != first.labels)
        .findFirst()
        .map(
            other ->
                ("Rank 0 and rank %d have read different features and labels from the source of"
                        + " Batches, by turn %d. If the ranks only augment the same rows in their own"
                        + " ways, all is well. Otherwise some rows are fitted twice and others never:"
                        + " make each rank a source of its own, shuffled with one seed, or, where ranks have"
                        + " data of their own, pass their iterators without Batches")
                    .formatted(ranks.indexOf(other), first.turn));
  }
}
