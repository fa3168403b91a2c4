package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.KernelOracle;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.Update;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.store.Gaussian;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

@Tag("gpu")
class UpdateKernelsTest {
  private static List<Op> threeUpdates(
      Bench bench, UpdateRule rule, DataType gradients, DataType weights, int elements) {
    Buffer masters = bench.random(DataType.FP32, elements, 1);
    Update.State state =
        new Update.State(
            bench.random(gradients, elements, 2),
            masters,
            IntStream.range(0, rule.moments())
                .mapToObj(_ -> bench.zeros(DataType.FP32, elements))
                .toList(),
            weights == DataType.FP32 ? masters : bench.zeros(weights, elements));
    float[] factors = {0.5f, 0, 2};
    return IntStream.range(0, factors.length)
        .<Op>mapToObj(
            step -> {
              double[] values = rule.coefficients(step + 1, 0.1, 0.2);
              float[] table = new float[UpdateRule.COEFFICIENTS];
              IntStream.range(0, values.length).forEach(i -> table[i] = (float) values[i]);
              return new Update(
                  rule,
                  bench.floats(DataType.FP32, factors[step]),
                  bench.floats(DataType.FP32, table),
                  state);
            })
        .toList();
  }

  @ParameterizedTest
  @MethodSource("io.zero4j.sharding.OptimizersTest#rules")
  void everyRule(UpdateRule rule) {
    KernelOracle.checkAll(
        1e-5, bench -> threeUpdates(bench, rule, DataType.FP32, DataType.FP32, 4099));
  }

  @ParameterizedTest
  @CsvSource({"BF16, BF16, 4100", "FP32, FP16, 1026"})
  void mixedPrecision(DataType gradients, DataType weights, int elements) {
    KernelOracle.checkAll(
        5e-4,
        bench ->
            threeUpdates(
                bench, new Adam(0.9, 0.95, 1e-8, true, true), gradients, weights, elements));
  }

  @Test
  void firstWeights() {
    KernelOracle.check(
        1e-5,
        bench ->
            new Gaussian.Fill(
                new Gaussian(1, 2, 42), (1L << 33) + 1, bench.zeros(DataType.FP32, 1001)));
  }
}
