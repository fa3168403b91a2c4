package io.zero4j.nd4j.program;

/**
 * How many rows a pass has. A short batch is filled up to the pass before, unless the batch before
 * was as short.
 */
final class RowCapacity {
  private int capacity = 1;
  private int latest;

  int of(int rows) {
    return rows == 0 || (rows <= capacity && rows != latest) ? capacity : rows;
  }

  /** Has the next batch filled up even if it is as short as the last. */
  void keep() {
    latest = 0;
  }

  /** Hears of a pass over a batch of these rows. */
  void used(int rows) {
    capacity = of(rows);
    latest = rows;
  }
}
