package io.zero4j.trainer.data;

import io.zero4j.models.TrainingPass.Sample;
import io.zero4j.runtime.RunFailedException;
import java.util.Objects;
import java.util.OptionalInt;

/** Samples of one length, which any number of threads may read at once. */
public interface Rows {
  /** The target of a position whose loss does not count. */
  int UNCOUNTED = -1;

  long count();

  /** The inputs of each sample, padding included. */
  int length();

  /**
   * Reads a row of at most {@code length() + 1} tokens.
   *
   * @throws RunFailedException if its file has changed since it was opened
   */
  Row row(long index);

  /** The inputs of a row that are no padding. */
  int tokens(long index);

  /** The ids that a generated sample may start from, to be compared with this row. */
  int[] opening(long index);

  default Sample read(long index) {
    return row(index).toSample(length());
  }

  /** The most targets that count in one row, if every row leaves an eighth of them out. */
  default OptionalInt mostCounted() {
    int most = 1;
    for (long index = 0; index < count(); index++) {
      most = Math.max(most, row(index).counted());
      if (most > length() - Math.ceilDiv(length(), 8)) {
        return OptionalInt.empty();
      }
    }
    // GEMMs want their sizes in multiples of 8.
    return OptionalInt.of(Math.ceilDiv(most, 8) * 8);
  }

  /** The {@code count} rows from {@code first} on. */
  default Rows slice(long first, long count) {
    Rows whole = this;
    return new Rows() {
      @Override
      public long count() {
        return count;
      }

      @Override
      public int length() {
        return whole.length();
      }

      @Override
      public Row row(long index) {
        return whole.row(first + Objects.checkIndex(index, count));
      }

      @Override
      public int tokens(long index) {
        return whole.tokens(first + Objects.checkIndex(index, count));
      }

      @Override
      public int[] opening(long index) {
        return whole.opening(first + Objects.checkIndex(index, count));
      }
    };
  }
}
