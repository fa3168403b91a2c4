package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;

/**
 * A kernel's argument by which Hopper's TMA copies boxes of a row-major matrix. A box has {@code
 * boxRows} rows of 128 bytes.
 */
public record TensorMap(Buffer buffer, long rowElements, int boxRows) {
  /** The bytes that a matrix and each of its rows must start on a multiple of. */
  public static final int ALIGNMENT_BYTES = 16;

  /** Of the matrix as it is stored. */
  public static TensorMap of(Matrix matrix, int boxRows) {
    return new TensorMap(matrix.buffer(), matrix.stride(), boxRows);
  }

  public long rowBytes() {
    return rowElements * buffer.type().bytes();
  }

  /** Whether TMA can serve it. */
  public boolean isAligned() {
    return buffer.elements() > 0 && (buffer.offsetBytes() | rowBytes()) % ALIGNMENT_BYTES == 0;
  }
}
