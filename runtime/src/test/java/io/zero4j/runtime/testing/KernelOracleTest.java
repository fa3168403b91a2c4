package io.zero4j.runtime.testing;

import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.testing.KernelOracle.Output;
import java.lang.foreign.MemorySegment;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class KernelOracleTest {
  private static final int ELEMENTS = 20_000;
  private static final int TERMS = 200;

  /** Sums of random terms, some of which cancel almost wholly, each rounded once. */
  private static Output sums(DataType type, boolean backwards) {
    SplittableRandom random = new SplittableRandom(1);
    float[] sums = new float[ELEMENTS];
    float[] terms = new float[TERMS];
    for (int i = 0; i < ELEMENTS; i++) {
      for (int term = 0; term < TERMS; term++) {
        terms[backwards ? TERMS - 1 - term : term] = random.nextFloat(-1, 1);
      }
      for (float term : terms) {
        sums[i] += term;
      }
    }
    Buffer rounded = Buffer.wrap(MemorySegment.ofArray(new float[ELEMENTS]), type);
    rounded.write(0, sums, 0, ELEMENTS);
    rounded.read(0, sums, 0, ELEMENTS);
    return new Output(
        "sums", type, IntStream.range(0, ELEMENTS).mapToDouble(i -> sums[i]).toArray());
  }

  @ParameterizedTest
  @EnumSource(names = {"FP32", "BF16", "FP16"})
  void anotherOrderOfSummingPassesAndOneWrongElementDoesNot(DataType type) {
    double tolerance = KernelOracle.tolerance(type);
    Output expected = sums(type, false);
    Output actual = sums(type, true);
    assertThatCode(() -> KernelOracle.compare(actual, expected, tolerance))
        .doesNotThrowAnyException();

    // The sums are about 8 in size, so this is a quarter of what the L2 norm allows.
    actual.values()[77] += 8 * tolerance * Math.sqrt(ELEMENTS) / 4;
    assertThatThrownBy(() -> KernelOracle.compare(actual, expected, tolerance))
        .hasMessageContaining("element 77 of sums");
  }

  @Test
  void integersMustBeEqual() {
    Output expected = new Output("ids", DataType.INT32, new double[] {50_000, 50_001});
    Output actual = new Output("ids", DataType.INT32, new double[] {50_000, 50_002});
    assertThatThrownBy(() -> KernelOracle.compare(actual, expected, 1e-2))
        .hasMessageContaining("element 1 of ids");
  }

  @Test
  void aNanMatchesOnlyANan() {
    Output nan = new Output("values", DataType.FP32, new double[] {1, Double.NaN});
    Output finite = new Output("values", DataType.FP32, new double[] {1, 2});
    assertThatCode(() -> KernelOracle.compare(nan, nan, 0)).doesNotThrowAnyException();
    assertThatThrownBy(() -> KernelOracle.compare(nan, finite, 1))
        .hasMessageContaining("element 1");
    assertThatThrownBy(() -> KernelOracle.compare(finite, nan, 1))
        .hasMessageContaining("element 1");
  }
}
