package io.zero4j.graph.op;

import static io.zero4j.runtime.DataType.BF16;
import static io.zero4j.runtime.DataType.FP32;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Fp8Format;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.KernelOracle;
import java.util.List;
import java.util.function.LongFunction;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The gated unit that does its adapters' work, against its Java body. */
@Tag("gpu")
class LoraKernelsTest {
  private static final int RANK = 16;

  private static LoraSwiglu unit(
      Bench bench, int rows, int width, int rank, int adapters, boolean gelu) {
    return new LoraSwiglu(
        bench.random(BF16, 2L * rows * width, 1),
        width,
        gelu,
        bench.random(BF16, (long) rows * adapters * rank, 2),
        bench.random(BF16, 2L * width * rank, 3),
        0.3f,
        bench.random(BF16, (long) rank * width, 4));
  }

  /** Whatever a kernel leaves out then shows. */
  private static LongFunction<Buffer> floats(Bench bench) {
    return count -> bench.random(FP32, count, count);
  }

  private static LoraSwigluForward forward(
      Bench bench, LoraSwiglu unit, Buffer output, Fp8Cast cast) {
    return new LoraSwigluForward(
        unit, output, cast, LoraSwigluForward.allocate(floats(bench), unit));
  }

  private static LoraSwigluBackward backward(Bench bench, LoraSwiglu unit, Fp8Cast cast) {
    return new LoraSwigluBackward(
        unit,
        bench.random(BF16, unit.rows() * unit.width(), 5),
        bench.random(BF16, unit.rows() * unit.rank(), 6),
        cast,
        LoraSwigluBackward.Sums.allocate(floats(bench), unit));
  }

  private static Op finish(Bench bench, PartialSums sums, boolean add) {
    return FinishSums.of(sums, bench.random(BF16, sums.width(), 7), add);
  }

  @ParameterizedTest
  @CsvSource({
    "37, 264, 16, 2, false",
    "1, 8, 2, 1, true",
    "330, 1032, 8, 2, false",
    "650, 264, 6, 1, true"
  })
  void bothWays(int rows, int width, int rank, int adapters, boolean gelu) {
    KernelOracle.checkAll(
        KernelOracle.tolerance(BF16),
        bench -> {
          LoraSwiglu unit = unit(bench, rows, width, rank, adapters, gelu);
          LoraSwigluForward forward =
              forward(bench, unit, bench.random(BF16, (long) rows * width, 8), null);
          LoraSwigluBackward backward = backward(bench, unit, null);
          return List.of(
              forward,
              finish(bench, forward.projected(), false),
              backward,
              finish(bench, backward.sums().up(), false),
              finish(bench, backward.sums().up(), true));
        });
  }

  /** A last bit of a value may tip its code, so these are compared through GEMMs. */
  @Tag("nvidia-kernels")
  @ParameterizedTest
  @CsvSource({"150, 528"})
  void withCastsWhoseGuessIsWrongAndThenRight(int rows, int width) {
    KernelOracle.checkAll(
        2 * KernelOracle.tolerance(BF16),
        bench -> {
          LoraSwiglu unit = unit(bench, rows, width, RANK, 2, false);
          Buffer output = bench.zeros(BF16, (long) rows * width);
          Fp8Cast ofOutput = cast(bench, output, Fp8Format.E4M3, rows, width);
          Fp8Cast ofGradient = cast(bench, unit.input(), Fp8Format.E5M2, rows, 2 * width);
          LoraSwigluForward forward = forward(bench, unit, output, ofOutput);
          LoraSwigluBackward backward = backward(bench, unit, ofGradient);
          bench.run(forward, forward, backward);
          return List.of(
              Fp8KernelsTest.byRows(bench, ofOutput.target()),
              Fp8KernelsTest.byRows(bench, ofGradient.target()),
              finish(bench, forward.projected(), false),
              finish(bench, backward.sums().lowRank(), false));
        });
  }

  private static Fp8Cast cast(Bench bench, Buffer values, Fp8Format format, int rows, int width) {
    return Fp8KernelsTest.cast(
        bench,
        new Fp8Source.Plain(values),
        new Fp8Tensor(format, rows, width, bench.zeros(FP32, 1))
            .withRows(Fp8KernelsTest.bytes(bench)));
  }
}
