package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.cuda.GemmShape.Operand;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import java.lang.foreign.Arena;
import org.junit.jupiter.api.Test;

class GemmShapeTest {
  private final Buffer memory = Buffer.wrap(Arena.ofAuto().allocate(1 << 16, 256), DataType.BF16);

  @Test
  void operandsSwapAndCarryTheirTrueAlignment() {
    Matrix left = Matrix.of(memory.slice(4, 3 * 16), 16);
    Matrix right = Matrix.of(memory.slice(1024, 67 * 16), 16).transpose();
    Buffer result = memory.slice(4096, 3 * 67);
    GemmShape shape = GemmShape.of(new Gemm(left, right, result, null, result), true);
    assertThat(shape.a()).isEqualTo(new Operand(16, 67, true, 16));
    assertThat(shape.b()).isEqualTo(new Operand(16, 3, false, 8));
    assertThat(shape.d()).isEqualTo(new Operand(67, 3, false, 2));
    assertThat(shape.addend()).isEqualTo(GemmShape.Addend.RESULT);
    assertThat(shape.tf32()).isFalse();
  }

  @Test
  void aSkewedBiasLowersTheResultsAlignment() {
    Matrix square = Matrix.of(memory.slice(0, 64), 8);
    Gemm gemm = new Gemm(square, square, memory.slice(64, 64), memory.slice(130, 8), null);
    assertThat(GemmShape.of(gemm, false).d().alignmentBytes()).isEqualTo(4);
  }
}
