package io.zero4j.sharding.optim;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.testing.Bench;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

@Tag("launcher")
class VectorRulesTest {
  /** Whole tiles, and a last one that is not whole vectors. */
  private static final int ELEMENTS = 3 * Workers.TILE + 5;

  @ParameterizedTest
  @MethodSource("io.zero4j.sharding.OptimizersTest#rules")
  void theVectorLoopsGiveTheBitsOfThePlainOnes(UpdateRule rule) {
    assertThat(Simd.isVectorized()).isTrue();
    try (Device device = new CpuDevice(1);
        Bench bench = new Bench(device);
        Workers workers = new Workers(2)) {
      Update.State vector = state(bench, rule);
      Update.State plain = state(bench, rule);
      for (int step = 1; step <= 3; step++) {
        double[] values = rule.coefficients(step, 0.1, 0.2);
        float[] table = new float[UpdateRule.COEFFICIENTS];
        IntStream.range(0, values.length).forEach(i -> table[i] = (float) values[i]);
        Buffer coefficients = bench.floats(DataType.FP32, table);
        Buffer gradientFactor = bench.floats(DataType.FP32, 0.3f);
        new Update(rule, gradientFactor, coefficients, vector).run(workers);
        workers.tiles(
            ELEMENTS,
            new Update(rule, gradientFactor, coefficients, plain).throughArrays(table, 0.3f));
      }
      assertThat(bench.read(vector.weights())).isEqualTo(bench.read(plain.weights()));
      for (int i = 0; i <= rule.moments(); i++) {
        assertThat(bench.read(vector.quantities().get(i)))
            .isEqualTo(bench.read(plain.quantities().get(i)));
      }
    }
  }

  private static Update.State state(Bench bench, UpdateRule rule) {
    return new Update.State(
        bench.random(DataType.BF16, ELEMENTS, 1),
        bench.random(DataType.FP32, ELEMENTS, 2),
        IntStream.range(0, rule.moments())
            .mapToObj(_ -> bench.zeros(DataType.FP32, ELEMENTS))
            .toList(),
        bench.zeros(DataType.BF16, ELEMENTS));
  }
}
