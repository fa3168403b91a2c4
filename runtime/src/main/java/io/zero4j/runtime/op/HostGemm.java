package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Blas;
import io.zero4j.runtime.host.MatrixBlock;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Sizes;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** The Java body of {@link Gemm}: each worker takes a piece of the result and sums it in fp32. */
final class HostGemm {
  /** The longest side of a piece, and the depth of one GEMM. */
  private static final int BLOCK = 512;

  /** Pieces are made smaller until there are this many, or they would be slow to multiply. */
  private static final int ENOUGH_PIECES = 16;

  private static final int SHORTEST_CUT_SIDE = 128;

  private static final int SUMS = 0;
  private static final int LEFT = 1;
  private static final int RIGHT = 2;
  private static final int ROW = 3;
  private static final int BIASES = 4;

  /** The rows of a piece, to be written. */
  @FunctionalInterface
  private interface Rows {
    void set(int row, float[] values);
  }

  /** Consecutive rows or columns. */
  private record Span(long first, int count) {
    static Span of(long first, long most, long end) {
      return new Span(first, (int) Math.min(most, end - first));
    }
  }

  private HostGemm() {}

  static void run(Gemm gemm, Workers workers) {
    long rows = gemm.left().rows();
    long columns = gemm.right().columns();
    if (rows == 0 || columns == 0) {
      return;
    }
    long down = 1;
    long across = 1;
    // Halving gives a power of two, which most numbers of cores divide.
    while (Math.max(Math.ceilDiv(rows, down), Math.ceilDiv(columns, across))
        > (down * across < ENOUGH_PIECES ? SHORTEST_CUT_SIDE : BLOCK)) {
      if (rows / down >= columns / across) {
        down *= 2;
      } else {
        across *= 2;
      }
    }
    long height = Sizes.roundUp(Math.ceilDiv(rows, down), 16);
    long width = Sizes.roundUp(Math.ceilDiv(columns, across), 16);
    long perRow = Math.ceilDiv(columns, width);
    workers.ranges(
        Math.ceilDiv(rows, height) * perRow,
        1,
        (piece, _, scratch) ->
            multiply(
                gemm,
                Span.of(piece / perRow * height, height, rows),
                Span.of(piece % perRow * width, width, columns),
                scratch));
  }

  /** An fp32 result holds its own sums. A narrower one is rounded once, from scratch. */
  private static void multiply(Gemm gemm, Span rows, Span columns, Scratch scratch) {
    Buffer result = gemm.result();
    long stride = gemm.right().columns();
    long corner = rows.first * stride + columns.first;
    int width = columns.count;
    if (result.type() == DataType.FP32) {
      Rows inPlace = (row, values) -> result.write(corner + row * stride, values, 0, width);
      boolean accumulates = gemm.bias() == null && result.equals(gemm.addend());
      boolean started = accumulates || start(gemm, rows, columns, scratch, inPlace);
      MatrixBlock sums = panel(Matrix.of(result, stride), rows, columns, scratch, SUMS);
      sum(gemm, rows, columns, sums, started, scratch);
      float[] values = scratch.floats(ROW, width);
      for (int row = 0; gemm.relu() && row < rows.count; row++) {
        result.read(corner + row * stride, values, 0, width);
        rectify(values, width);
        inPlace.set(row, values);
      }
      return;
    }
    float[] sums = scratch.floats(SUMS, rows.count * width);
    Rows inScratch = (row, values) -> System.arraycopy(values, 0, sums, row * width, width);
    boolean started = start(gemm, rows, columns, scratch, inScratch);
    sum(gemm, rows, columns, MatrixBlock.of(sums, 0, rows.count, width), started, scratch);
    if (gemm.relu()) {
      rectify(sums, rows.count * width);
    }
    for (int row = 0; row < rows.count; row++) {
      result.write(corner + row * stride, sums, row * width, width);
    }
  }

  private static void rectify(float[] values, int count) {
    for (int i = 0; i < count; i++) {
      values[i] = Math.max(values[i], 0);
    }
  }

  /**
   * Gives each row of the sums its first value, the bias plus the addend.
   *
   * @return false, having done nothing, where the first GEMM can simply overwrite the sums
   */
  private static boolean start(Gemm gemm, Span rows, Span columns, Scratch scratch, Rows sums) {
    Buffer bias = gemm.bias();
    Buffer addend = gemm.addend();
    if (bias == null && addend == null && gemm.left().columns() > 0) {
      return false;
    }
    int width = columns.count;
    float[] biases = scratch.floats(BIASES, width);
    if (bias == null) {
      Arrays.fill(biases, 0, width, 0);
    } else {
      bias.read(columns.first, biases, 0, width);
    }
    float[] values = addend == null ? biases : scratch.floats(ROW, width);
    for (int row = 0; row < rows.count; row++) {
      if (addend != null) {
        addend.read((rows.first + row) * gemm.right().columns() + columns.first, values, 0, width);
        Simd.add(biases, 0, values, 0, width);
      }
      sums.set(row, values);
    }
    return true;
  }

  private static void sum(
      Gemm gemm, Span rows, Span columns, MatrixBlock sums, boolean started, Scratch scratch) {
    long depth = gemm.left().columns();
    for (long first = 0; first < depth; first += BLOCK) {
      Span inner = Span.of(first, BLOCK, depth);
      MatrixBlock left = panel(gemm.left(), rows, inner, scratch, LEFT);
      MatrixBlock right = panel(gemm.right(), inner, columns, scratch, RIGHT);
      Blas.multiply(1, left, right, sums, started || first > 0);
    }
  }

  /** A block of a matrix: where it lies if it is fp32, and otherwise widened into scratch. */
  private static MatrixBlock panel(
      Matrix matrix, Span rows, Span columns, Scratch scratch, int slot) {
    if (matrix.transposed()) {
      return panel(matrix.transpose(), columns, rows, scratch, slot).transpose();
    }
    Buffer buffer = matrix.buffer();
    long first = rows.first * matrix.stride() + columns.first;
    if (buffer.type() == DataType.FP32) {
      MemorySegment memory = buffer.segment().asSlice(first * Float.BYTES);
      return new MatrixBlock(
          memory, rows.count, columns.count, Math.toIntExact(matrix.stride()), false);
    }
    float[] widened = scratch.floats(slot, rows.count * columns.count);
    for (int row = 0; row < rows.count; row++) {
      matrix.read(first + row * matrix.stride(), widened, row * columns.count, columns.count);
    }
    return MatrixBlock.of(widened, 0, rows.count, columns.count);
  }
}
