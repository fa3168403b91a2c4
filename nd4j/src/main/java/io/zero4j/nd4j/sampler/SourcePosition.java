package io.zero4j.nd4j.sampler;

import io.zero4j.nd4j.array.FlatArrays;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.DataSet;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/**
 * How far a rank has read a source that all ranks must see alike.
 *
 * @param turn counts from 1, and the end of the source is a turn
 * @param checksum of all batches up to there
 */
record SourcePosition(int turn, int checksum) {
  /** Before the first turn. */
  static final SourcePosition START = new SourcePosition(0, 0);

  SourcePosition nextTurn() {
    return new SourcePosition(turn + 1, checksum);
  }

  /**
   * This position, followed by one batch of either kind.
   *
   * @param augmented whether only the number of its rows must be alike
   */
  SourcePosition then(Object batch, boolean augmented) {
    MultiDataSet arrays =
        batch instanceof DataSet single ? single.toMultiDataSet() : (MultiDataSet) batch;
    long rows = arrays.getFeatures() == null ? 0 : arrays.getFeatures(0).size(0);
    int values = augmented ? 0 : 31 * checksum(arrays.getFeatures()) + checksum(arrays.getLabels());
    return new SourcePosition(turn, Arrays.hashCode(new long[] {checksum, rows, values}));
  }

  private static int checksum(@Nullable INDArray @Nullable [] arrays) {
    int sum = 0;
    for (int i = 0; arrays != null && i < arrays.length; i++) {
      INDArray array = arrays[i];
      if (array != null && !array.isEmpty() && !array.isS()) {
        Nd4j.getCompressor().autoDecompress(array);
        sum = 31 * sum + (int) FlatArrays.checksum(array.isView() ? array.dup() : array);
      }
    }
    return sum;
  }
}
