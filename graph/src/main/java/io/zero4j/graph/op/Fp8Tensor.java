package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Fp8Format;
import io.zero4j.runtime.op.Matrix;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Objects;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * A matrix in FP8, in one layout or in both. An FP8 GEMM needs both operands contiguous along the
 * axis that it sums over, which in backward is the other one.
 *
 * @param scale one fp32
 * @param byColumns the transpose, whose rows are padded with zeros to a multiple of {@link #GRAIN}
 */
public record Fp8Tensor(
    Fp8Format format,
    long rows,
    int width,
    Buffer scale,
    @Nullable Buffer byRows,
    @Nullable Buffer byColumns) {
  /** What the sizes of an FP8 GEMM are multiples of. */
  public static final int GRAIN = 16;

  public Fp8Tensor {
    if (width % GRAIN != 0 || scale.type() != DataType.FP32) {
      throw new IllegalArgumentException("no FP8 matrix is " + width + " wide, scaled by " + scale);
    }
  }

  /** One without codes as yet. */
  public Fp8Tensor(Fp8Format format, long rows, int width, Buffer scale) {
    this(format, rows, width, scale, null, null);
  }

  /** The same with codes by rows, from a source of byte buffers. */
  public Fp8Tensor withRows(LongFunction<Buffer> bytes) {
    return new Fp8Tensor(format, rows, width, scale, bytes.apply(rows * width), byColumns);
  }

  /** The same with codes by columns. */
  public Fp8Tensor withColumns(LongFunction<Buffer> bytes) {
    return new Fp8Tensor(format, rows, width, scale, byRows, bytes.apply(paddedRows() * width));
  }

  /** The codes by rows, as a GEMM's operand. */
  public Matrix matrix() {
    return Matrix.of(Objects.requireNonNull(byRows), width).inFp8(format, scale);
  }

  /** The codes by columns. */
  public Matrix transposed() {
    return Matrix.of(Objects.requireNonNull(byColumns), paddedRows()).inFp8(format, scale);
  }

  long paddedRows() {
    return Sizes.roundUp(rows, GRAIN);
  }

  float readScale() {
    return scale.segment().get(ValueLayout.JAVA_FLOAT, 0);
  }

  /** Rounds one row into every layout. The last row brings the padding with it. */
  void write(long row, float[] values) {
    float factor = 1 / readScale();
    MemorySegment across = byRows == null ? null : byRows.segment();
    MemorySegment down = byColumns == null ? null : byColumns.segment();
    long height = paddedRows();
    for (int column = 0; column < width; column++) {
      byte code = format.encode(values[column] * factor);
      if (across != null) {
        across.set(ValueLayout.JAVA_BYTE, row * width + column, code);
      }
      if (down != null) {
        down.set(ValueLayout.JAVA_BYTE, column * height + row, code);
        if (row == rows - 1) {
          down.asSlice(column * height + rows, height - rows).fill((byte) 0);
        }
      }
    }
  }
}
