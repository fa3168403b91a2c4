package io.zero4j.runtime.host;

import java.lang.foreign.MemorySegment;

/**
 * A block of an fp32 matrix on or off the heap, as {@link Blas} takes it.
 *
 * @param stride the elements between the starts of two stored rows
 * @param transposed whether the block is the transpose of what is stored
 */
public record MatrixBlock(
    MemorySegment memory, int rows, int columns, int stride, boolean transposed) {
  /** Native code trusts these sizes, so they are checked here. */
  public MatrixBlock {
    long storedRows = transposed ? columns : rows;
    long storedColumns = transposed ? rows : columns;
    if (Math.min(rows, columns) < 1
        || stride < storedColumns
        || ((storedRows - 1) * stride + storedColumns) * Float.BYTES > memory.byteSize()) {
      throw new IllegalArgumentException(
          rows + " by " + columns + " with stride " + stride + " does not fit " + memory);
    }
  }

  /** Consecutive rows of a dense matrix in an array. */
  public static MatrixBlock of(float[] values, int firstRow, int rows, int columns) {
    MemorySegment memory =
        MemorySegment.ofArray(values).asSlice((long) firstRow * columns * Float.BYTES);
    return new MatrixBlock(memory, rows, columns, columns, false);
  }

  public MatrixBlock transpose() {
    return new MatrixBlock(memory, columns, rows, stride, !transposed);
  }
}
