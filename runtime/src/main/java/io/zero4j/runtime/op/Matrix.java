package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import java.lang.foreign.ValueLayout;
import org.jspecify.annotations.Nullable;

/**
 * A dense row-major matrix of {@code rows} by {@code columns}, or the transpose of one so stored.
 *
 * @param fp8 how to read the buffer, if it holds bytes
 */
public record Matrix(
    Buffer buffer, long rows, long columns, boolean transposed, @Nullable Scaled fp8) {
  /** Codes in a format, whose values are multiplied by one fp32 on the device. */
  public record Scaled(Fp8Format format, Buffer scale) {}

  public Matrix {
    if (buffer.elements() != rows * columns) {
      throw new IllegalArgumentException(buffer + " is not " + rows + " by " + columns);
    }
  }

  public Matrix(Buffer buffer, long rows, long columns, boolean transposed) {
    this(buffer, rows, columns, transposed, null);
  }

  /** The buffer in rows of {@code columns}. */
  public static Matrix of(Buffer buffer, long columns) {
    return new Matrix(buffer, buffer.elements() / columns, columns, false);
  }

  public Matrix transpose() {
    return new Matrix(buffer, columns, rows, !transposed, fp8);
  }

  /** The same bytes, read as FP8. */
  public Matrix inFp8(Fp8Format format, Buffer scale) {
    return new Matrix(buffer, rows, columns, transposed, new Scaled(format, scale));
  }

  /** Null unless it is in FP8. */
  public @Nullable Buffer scale() {
    return fp8 == null ? null : fp8.scale;
  }

  /** Puts the values of consecutive stored elements into an array. */
  public void read(long first, float[] into, int at, int count) {
    if (fp8 == null) {
      buffer.read(first, into, at, count);
    } else {
      float scale = fp8.scale.segment().get(ValueLayout.JAVA_FLOAT, 0);
      fp8.format.decode(buffer.slice(first, count).segment(), scale, into, at);
    }
  }

  /** The elements between the starts of two stored rows. */
  public long stride() {
    return transposed ? rows : columns;
  }
}
