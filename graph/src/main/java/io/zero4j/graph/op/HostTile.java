package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Blas;
import io.zero4j.runtime.host.MatrixBlock;
import io.zero4j.runtime.host.Scratch;
import java.util.Arrays;

/** A Java body's fp32 blocks for one strip of a matrix's columns, each in a scratch array. */
final class HostTile {
  /** The rows that are worked on at once. */
  static final int ROWS = 128;

  final int first;
  final int columns;
  private final Scratch scratch;
  private int slots;

  /** A dense block. */
  @SuppressWarnings("ArrayRecordComponent")
  record Block(float[] values, int rows, int columns) {
    int elements() {
      return rows * columns;
    }

    MatrixBlock matrix() {
      return MatrixBlock.of(values, 0, rows, columns);
    }

    Block add(float factor, MatrixBlock left, MatrixBlock right) {
      Blas.multiply(factor, left, right, matrix(), true);
      return this;
    }

    void write(Buffer matrix, long stride, long firstRow, long firstColumn) {
      for (int row = 0; row < rows; row++) {
        matrix.write((firstRow + row) * stride + firstColumn, values, row * columns, columns);
      }
    }
  }

  /** Work on a few rows. */
  @FunctionalInterface
  interface Rows {
    void run(long firstRow, int rows);
  }

  HostTile(Scratch scratch, int first, int columns) {
    this.scratch = scratch;
    this.first = first;
    this.columns = columns;
  }

  /** The blocks that {@code body} makes last for one call. */
  void forEachRows(long firstRow, long endRow, Rows body) {
    int lasting = slots;
    for (long row = firstRow; row < endRow; row += ROWS) {
      body.run(row, (int) Math.min(ROWS, endRow - row));
      slots = lasting;
    }
  }

  Block zeros(int rows, int width) {
    Block block = new Block(scratch.floats(slots++, rows * width), rows, width);
    Arrays.fill(block.values, 0, block.elements(), 0);
    return block;
  }

  Block read(Buffer matrix, long stride, long firstRow, int rows, int firstColumn, int width) {
    float[] values = scratch.floats(slots++, rows * width);
    for (int row = 0; row < rows; row++) {
      matrix.read((firstRow + row) * stride + firstColumn, values, row * width, width);
    }
    return new Block(values, rows, width);
  }
}
