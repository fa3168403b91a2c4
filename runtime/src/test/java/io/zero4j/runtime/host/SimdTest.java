package io.zero4j.runtime.host;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.runtime.DataType;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

class SimdTest {
  private static final int COUNT = 1031;

  static List<ScalarLoops> loops() {
    return List.of(new ScalarLoops(), new VectorLoops());
  }

  @ParameterizedTest
  @MethodSource("loops")
  void reductionsMatchFloat64(ScalarLoops loops) {
    float[] a = random(1, 1);
    float[] b = random(2, 1);
    double dot = 0;
    double sum = 0;
    float max = Float.NEGATIVE_INFINITY;
    for (int i = 0; i < COUNT - 5; i++) {
      dot += (double) a[3 + i] * b[5 + i];
      sum += a[3 + i];
      max = Math.max(max, a[3 + i]);
    }
    assertThat((double) loops.dot(a, 3, b, 5, COUNT - 5)).isCloseTo(dot, within(1e-4));
    assertThat((double) loops.sum(a, 3, COUNT - 5)).isCloseTo(sum, within(1e-4));
    assertThat(loops.max(a, 3, COUNT - 5)).isEqualTo(max);
  }

  @ParameterizedTest
  @MethodSource("loops")
  void exponentialsAreWithinTwoUnitsInTheLastPlace(ScalarLoops loops) {
    float[] exponents = random(3, 86);
    float[] powers = exponents.clone();
    loops.exp(powers, 0, COUNT, 0.5f);
    for (int i = 0; i < COUNT; i++) {
      float exact = (float) Math.exp(exponents[i] - 0.5f);
      assertThat(powers[i]).isCloseTo(exact, within(2 * Math.ulp(exact)));
    }
  }

  @ParameterizedTest
  @MethodSource("loops")
  void exponentialsKeepNanAndReachZero(ScalarLoops loops) {
    float[] values = Arrays.copyOf(new float[] {Float.NaN, Float.NEGATIVE_INFINITY, -200, 200}, 64);
    loops.exp(values, 0, values.length, 0);
    assertThat(values[0]).isNaN();
    assertThat(values[1]).isZero();
    assertThat(values[2]).isZero();
    assertThat(values[3]).isCloseTo((float) Math.exp(88), withinPercentage(1e-4));
    assertThat(values[4]).isOne();
  }

  @Test
  void bothFormsOfBfloat16AgreeOnAnyBits() {
    Random random = new Random(4);
    float[] values = new float[COUNT];
    for (int i = 0; i < COUNT; i++) {
      // Every other value lies halfway between two neighbours.
      values[i] = Float.intBitsToFloat(i % 2 == 0 ? random.nextInt() : random.nextInt() << 15);
    }
    float[][] rounded = new float[2][COUNT];
    for (int form = 0; form < 2; form++) {
      MemorySegment memory = MemorySegment.ofArray(new byte[2 * COUNT + 1]);
      loops().get(form).narrowBfloat16(memory, 1, values, 0, COUNT);
      loops().get(form).widenBfloat16(memory, 1, rounded[form], 0, COUNT);
    }
    assertThat(rounded[1]).isEqualTo(rounded[0]);
  }

  @Test
  void float16IsConvertedBeyondOneTile() {
    float[] values = random(5, 100);
    float[] rounded = new float[COUNT];
    MemorySegment memory = MemorySegment.ofArray(new short[COUNT]);
    Conversions.narrow(DataType.FP16, memory, 2, values, 1, COUNT - 1);
    Conversions.widen(DataType.FP16, memory, 2, rounded, 1, COUNT - 1);
    for (int i = 1; i < COUNT; i++) {
      assertThat(rounded[i]).isEqualTo(Float.float16ToFloat(Float.floatToFloat16(values[i])));
    }
  }

  private static float[] random(long seed, float bound) {
    Random random = new Random(seed);
    float[] values = new float[COUNT];
    for (int i = 0; i < COUNT; i++) {
      values[i] = random.nextFloat(-bound, bound);
    }
    return values;
  }
}
