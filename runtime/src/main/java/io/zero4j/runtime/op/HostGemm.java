package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Blas;
import io.zero4j.runtime.host.Panel;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Sizes;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** The Java body of {@link Gemm}: each worker takes a piece of the result and sums it in fp32. */
final class HostGemm {
  /** The longest side of a piece, and the depth of one product. */
  private static final int BLOCK = 512;

  /** Pieces are made smaller until there are this many, or they would be slow to multiply. */
  private static final int ENOUGH_PIECES = 8;

  private static final int SHORTEST_CUT_SIDE = 256;

  private static final int SUMS = 0;
  private static final int LEFT = 1;
  private static final int RIGHT = 2;
  private static final int ROW = 3;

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
    long down = Math.ceilDiv(rows, BLOCK);
    long across = Math.ceilDiv(columns, BLOCK);
    while (down * across < ENOUGH_PIECES
        && Math.max(rows / down, columns / across) > SHORTEST_CUT_SIDE) {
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

  private static void multiply(Gemm gemm, Span rows, Span columns, Scratch scratch) {
    float[] sums = scratch.floats(SUMS, rows.count * columns.count);
    Panel result = Panel.of(sums, 0, rows.count, columns.count);
    long depth = gemm.left().columns();
    if (depth == 0) {
      Arrays.fill(sums, 0);
    }
    for (long first = 0; first < depth; first += BLOCK) {
      Span inner = Span.of(first, BLOCK, depth);
      Panel left = panel(gemm.left(), rows, inner, scratch, LEFT);
      Panel right = panel(gemm.right(), inner, columns, scratch, RIGHT);
      Blas.multiply(1, left, right, result, first > 0);
    }
    finish(gemm, rows, columns, sums, scratch.floats(ROW, 2 * columns.count));
  }

  /** Adds the bias and the addend, and rounds into the result. */
  private static void finish(Gemm gemm, Span rows, Span columns, float[] sums, float[] spare) {
    Buffer bias = gemm.bias();
    Buffer addend = gemm.addend();
    int width = columns.count;
    if (bias != null) {
      bias.read(columns.first, spare, width, width);
    }
    for (int row = 0; row < rows.count; row++) {
      long at = (rows.first + row) * gemm.right().columns() + columns.first;
      if (bias != null) {
        Simd.add(spare, width, sums, row * width, width);
      }
      if (addend != null) {
        addend.read(at, spare, 0, width);
        Simd.add(spare, 0, sums, row * width, width);
      }
      gemm.result().write(at, sums, row * width, width);
    }
  }

  /** A block of a matrix: where it lies if it is fp32, and otherwise widened into scratch. */
  private static Panel panel(Matrix matrix, Span rows, Span columns, Scratch scratch, int slot) {
    if (matrix.transposed()) {
      return panel(matrix.transpose(), columns, rows, scratch, slot).transpose();
    }
    Buffer buffer = matrix.buffer();
    long first = rows.first * matrix.stride() + columns.first;
    if (buffer.type() == DataType.FP32) {
      MemorySegment memory = buffer.segment().asSlice(first * Float.BYTES);
      return new Panel(memory, rows.count, columns.count, Math.toIntExact(matrix.stride()), false);
    }
    float[] widened = scratch.floats(slot, rows.count * columns.count);
    for (int row = 0; row < rows.count; row++) {
      buffer.read(first + row * matrix.stride(), widened, row * columns.count, columns.count);
    }
    return Panel.of(widened, 0, rows.count, columns.count);
  }
}
