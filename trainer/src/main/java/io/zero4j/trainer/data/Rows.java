package io.zero4j.trainer.data;

import io.zero4j.models.TrainingPass.Sample;
import java.util.Objects;

/** Samples of one length, which any number of threads may read at once. */
public interface Rows {
  /** The target of a position whose loss does not count. */
  int UNCOUNTED = -1;

  long count();

  Sample read(long index);

  /** The ids that a generated sample may start from, to be compared with this row. */
  int[] opening(long index);

  /** The {@code count} rows from {@code first} on. */
  default Rows slice(long first, long count) {
    Rows whole = this;
    return new Rows() {
      @Override
      public long count() {
        return count;
      }

      @Override
      public Sample read(long index) {
        return whole.read(first + Objects.checkIndex(index, count));
      }

      @Override
      public int[] opening(long index) {
        return whole.opening(first + Objects.checkIndex(index, count));
      }
    };
  }
}
