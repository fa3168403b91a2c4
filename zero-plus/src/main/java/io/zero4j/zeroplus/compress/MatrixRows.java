package io.zero4j.zeroplus.compress;

import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.layout.Segment;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * The whole rows of a parameter that lie in one shard.
 *
 * @param offset the element of the shard at which they start
 */
record MatrixRows(String name, long offset, long rows, long columns) {
  /** Keeps a matrix's counts within 32 bits. A larger parameter is cut into several. */
  static final long MOST_ELEMENTS = 1L << 30;

  /**
   * A parameter's matrices in a shard: none for a vector. A tensor of more axes, such as a
   * convolution's, has a row for each index of its first axis that is longer than 1.
   */
  static List<MatrixRows> of(Parameter parameter, Segment.Piece piece) {
    long allRows = parameter.shape().stream().filter(size -> size > 1).findFirst().orElse(1L);
    long columns = parameter.elements() / allRows;
    List<MatrixRows> matrices = new ArrayList<>();
    if (columns < 2 || columns > MOST_ELEMENTS) {
      return matrices;
    }
    long end = (piece.inParameter() + piece.count()) / columns;
    long mostRows = MOST_ELEMENTS / columns;
    for (long row = Math.ceilDiv(piece.inParameter(), columns); end - row > 1; row += mostRows) {
      long offset = piece.inShard() + row * columns - piece.inParameter();
      matrices.add(
          new MatrixRows(parameter.name(), offset, Math.min(mostRows, end - row), columns));
    }
    return matrices;
  }

  /** Whether kernels may move four elements at a time in all of them. */
  static boolean areWide(Stream<MatrixRows> matrices) {
    return matrices.allMatch(matrix -> matrix.offset % 4 == 0 && matrix.columns % 4 == 0);
  }

  long elements() {
    return rows * columns;
  }

  /** The element of the shard at which a row starts. */
  long rowAt(long row) {
    return offset + row * columns;
  }

  /** The number of columns, as the length of an array. */
  int width() {
    return Math.toIntExact(columns);
  }

  int height() {
    return Math.toIntExact(rows);
  }
}
