package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.KernelOracle;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.AddGradients;
import io.zero4j.sharding.optim.MuonMomentum;
import io.zero4j.sharding.optim.Nd4jRule;
import io.zero4j.sharding.optim.QuantizedMoment;
import io.zero4j.sharding.optim.SplitMasters;
import io.zero4j.sharding.optim.StochasticRounding;
import io.zero4j.sharding.optim.Update;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.store.Gaussian;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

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

  /** The remainders are compared within the masters, since a last bit may change them all. */
  @ParameterizedTest
  @ValueSource(ints = {4100, 1001})
  void splitMasters(int elements) {
    KernelOracle.check(
        1e-5,
        bench -> {
          SplitMasters masters =
              new SplitMasters(
                  bench.zeros(DataType.BF16, elements), bench.zeros(DataType.BF16, elements));
          bench.run(new SplitMasters.Move(masters, bench.random(DataType.FP32, elements, 1), true));
          for (Op op :
              threeUpdates(
                  bench,
                  new Adam(0.9, 0.95, 1e-8, true, true),
                  DataType.BF16,
                  DataType.BF16,
                  elements)) {
            Update whole = (Update) op;
            Update.State state = whole.state();
            bench.run(
                new Update(
                    whole.rule(),
                    whole.gradientFactor(),
                    whole.coefficients(),
                    new Update.State(
                        state.gradients(),
                        masters.remainders(),
                        state.moments(),
                        masters.weights(),
                        true)));
          }
          return new SplitMasters.Move(masters, bench.zeros(DataType.FP32, elements), false);
        });
  }

  @ParameterizedTest
  @EnumSource
  void everyUpdaterOfNd4j(Nd4jRule rule) {
    KernelOracle.checkAll(
        1e-5,
        bench -> {
          Buffer masters = bench.random(DataType.FP32, 1028, 1);
          List<Buffer> moments =
              Stream.generate(() -> bench.zeros(DataType.FP32, 1028))
                  .limit(rule.moments())
                  .toList();
          Buffer table =
              bench.floats(DataType.FP32, 1.5f, 0.01f, 0.02f, 0.03f, 0.1f, 0.9f, 0.8f, 1e-3f);
          return IntStream.range(0, 3)
              .<Op>mapToObj(
                  step ->
                      new Update(
                          rule,
                          bench.floats(DataType.FP32, 1f / (1 + step)),
                          table,
                          new Update.State(
                              bench.random(DataType.FP32, 1028, 2 + step),
                              masters,
                              moments,
                              masters)))
              .toList();
        });
  }

  /** With coefficients that are powers of two, the moments must have the very same bits. */
  @ParameterizedTest
  @CsvSource({
    "BF16, BF16, 4104, 8",
    "BF16, BF16, 1001, 3",
    "FP32, BF16, 4100, 0",
    "FP32, UINT8, 4160, 64",
    "BF16, UINT8, 1088, 0"
  })
  void stochasticRounding(DataType masters, DataType moments, int elements, long first) {
    KernelOracle.checkAll(
        2e-4,
        bench -> {
          long length = moments == DataType.UINT8 ? QuantizedMoment.bytes(elements) : elements;
          Buffer kept = bench.random(masters, elements, 1);
          Update.State state =
              new Update.State(
                  bench.random(DataType.BF16, elements, 2),
                  kept,
                  List.of(bench.zeros(moments, length), bench.zeros(moments, length)),
                  masters == DataType.BF16 ? kept : bench.zeros(DataType.BF16, elements));
          Buffer table = bench.floats(DataType.FP32, 0, 0, 0.5f, 0.25f, 0x1p-8f, 1e-6f, 0, 0);
          return IntStream.range(0, 3)
              .<Op>mapToObj(
                  step ->
                      new Update(
                          new Adam(0.5, 0.75, 1e-6, true, true),
                          bench.floats(DataType.FP32, 2),
                          table,
                          state,
                          new StochasticRounding(
                              bench.floats(DataType.FP32, step), -7, (1L << 33) + first)))
              .toList();
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void quantizedMomentsInAndOut(boolean signed) {
    float[] values = new float[1100];
    IntStream.range(0, values.length)
        .forEach(i -> values[i] = (float) (Math.exp(-i % 41) * (signed ? Math.sin(i) : i % 5)));
    KernelOracle.checkAll(
        0,
        bench -> {
          var moment =
              new QuantizedMoment(bench.zeros(DataType.UINT8, QuantizedMoment.bytes(1152)), signed);
          return List.of(
              new QuantizedMoment.Recode(moment, 7, bench.floats(DataType.FP32, values), true),
              new QuantizedMoment.Recode(moment, 3, bench.zeros(DataType.FP32, 1140), false));
        });
  }

  @ParameterizedTest
  @CsvSource({"FP32, 1001", "BF16, 4104"})
  void muonsMomentum(DataType type, int elements) {
    KernelOracle.check(
        2e-4,
        bench ->
            new MuonMomentum(
                0.75f,
                bench.floats(DataType.FP32, 0.5f),
                bench.random(type, elements, 1),
                bench.random(type, elements, 2),
                bench.zeros(type, elements),
                type == DataType.FP32
                    ? null
                    : new StochasticRounding(bench.floats(DataType.FP32, 5), 9, 16)));
  }

  @ParameterizedTest
  @CsvSource({"FP32, 1001", "BF16, 4104"})
  void longSumsOfGradients(DataType type, int elements) {
    KernelOracle.check(
        0,
        bench ->
            new AddGradients(
                bench.random(type, elements, 1),
                bench.random(DataType.BF16, elements, 2),
                bench.zeros(DataType.INT64, 1)));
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
