package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;

/**
 * A dense row-major matrix of {@code rows} by {@code columns}, or the transpose of one so stored.
 */
public record Matrix(Buffer buffer, long rows, long columns, boolean transposed) {
  public Matrix {
    if (buffer.elements() != rows * columns) {
      throw new IllegalArgumentException(buffer + " is not " + rows + " by " + columns);
    }
  }

  /** The buffer in rows of {@code columns}. */
  public static Matrix of(Buffer buffer, long columns) {
    return new Matrix(buffer, buffer.elements() / columns, columns, false);
  }

  public Matrix transpose() {
    return new Matrix(buffer, columns, rows, !transposed);
  }

  /** The elements between the starts of two stored rows. */
  public long stride() {
    return transposed ? rows : columns;
  }
}
