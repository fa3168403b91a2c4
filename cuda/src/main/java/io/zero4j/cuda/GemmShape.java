package io.zero4j.cuda;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Fp8Format;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * All that the choice of an algorithm depends on, in cuBLAS's column-major terms. A row-major
 * matrix is the column-major form of its transpose, so {@code left * right} is computed as {@code
 * right' * left'}: A is the right operand, B the left, C the addend and D the result.
 *
 * @param fp8 the formats of A and B; empty if they have the result's type
 */
record GemmShape(
    DataType type,
    boolean tf32,
    Operand a,
    Operand b,
    Operand c,
    Operand d,
    boolean bias,
    boolean relu,
    Addend addend,
    List<Fp8Format> fp8,
    boolean fastAccumulation) {
  /** No algorithm asks for more, so operands that differ beyond it share a plan. */
  private static final int FULL_ALIGNMENT_BYTES = 16;

  /** What is added to the GEMM. */
  enum Addend {
    NONE,
    RESULT,
    OTHER
  }

  /** A dense column-major matrix as it is stored. */
  record Operand(long rows, long columns, boolean transposed, int alignmentBytes) {
    static Operand of(Matrix matrix, long alsoAligned) {
      Buffer buffer = matrix.buffer();
      long bits =
          buffer.address()
              | (matrix.stride() * buffer.type().bytes())
              | alsoAligned
              | FULL_ALIGNMENT_BYTES;
      return new Operand(
          matrix.stride(),
          buffer.elements() / matrix.stride(),
          matrix.transposed(),
          (int) Long.lowestOneBit(bits));
    }
  }

  static GemmShape of(Gemm gemm, boolean allowTf32) {
    Buffer result = gemm.result();
    Buffer bias = gemm.bias();
    Buffer addend = gemm.addend();
    List<Fp8Format> fp8 =
        Stream.of(gemm.right().fp8(), gemm.left().fp8())
            .filter(Objects::nonNull)
            .map(Matrix.Scaled::format)
            .toList();
    DataType factors = fp8.isEmpty() ? result.type() : DataType.UINT8;
    if (gemm.left().buffer().type() != factors
        || gemm.right().buffer().type() != factors
        || (bias != null && bias.type() != result.type())
        || (addend != null && addend.type() != result.type())) {
      throw new IllegalArgumentException("a product's operands must have one type: " + gemm);
    }
    long columns = gemm.right().columns();
    return new GemmShape(
        result.type(),
        allowTf32 && result.type() == DataType.FP32,
        Operand.of(gemm.right(), 0),
        Operand.of(gemm.left(), 0),
        Operand.of(Matrix.of(addend == null ? result : addend, columns), 0),
        // The bias is read as the result is written, and has no alignment setting of its own.
        Operand.of(Matrix.of(result, columns), bias == null ? 0 : bias.address()),
        bias != null,
        gemm.relu(),
        addend == null
            ? Addend.NONE
            : addend.address() == result.address() ? Addend.RESULT : Addend.OTHER,
        fp8,
        !fp8.isEmpty() && !gemm.overTokens());
  }
}
