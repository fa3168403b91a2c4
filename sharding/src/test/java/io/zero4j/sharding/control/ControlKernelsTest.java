package io.zero4j.sharding.control;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.KernelOracle;
import io.zero4j.sharding.settings.LossScaling;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

@Tag("gpu")
class ControlKernelsTest {
  @ParameterizedTest
  @CsvSource({"FP32, 1", "FP32, 100003", "BF16, 262144", "FP16, 50001"})
  void sumSquares(DataType type, int elements) {
    KernelOracle.check(
        1e-5,
        bench ->
            new SumSquares(
                bench.random(type, elements, 1),
                bench.zeros(DataType.FP64, SumSquares.partialsFor(elements))));
  }

  @Test
  void theFactorsOfGroups() {
    List<GroupFactors.FactorRow> groups =
        List.of(
            new GroupFactors.FactorRow(0, 0, 0, 0, 0, 0),
            new GroupFactors.FactorRow(1, 0, 0, 1, 0, 2),
            new GroupFactors.FactorRow(1, 0, 12, 1, 2, 1),
            new GroupFactors.FactorRow(2, 0.25f, 0, 3, 3, 2),
            new GroupFactors.FactorRow(2, 100, 0, 4, 3, 1),
            new GroupFactors.FactorRow(1, 0, 0, 5, 0, 0),
            new GroupFactors.FactorRow(3, 0, 0, 0, 0, 0));
    for (int group = 0; group < groups.size(); group++) {
      float[] table = new float[8 * (group + 1)];
      IntStream.rangeClosed(0, group).forEach(i -> groups.get(i).write(table, 8 * i));
      KernelOracle.checkAll(
          1e-6,
          bench -> {
            Buffer rows = bench.floats(DataType.FP32, table);
            Buffer squares = bench.zeros(DataType.FP32, table.length / 8);
            float[] gradientFactor = new float[1 + table.length / 8];
            gradientFactor[0] = 0.125f;
            return List.of(
                new GroupFactors.GroupSquares(rows, bench.doubles(1, 2, 3, 40, 50), squares),
                new GroupFactors.FindFactors(
                    rows,
                    squares,
                    bench.doubles(0, 0, 0, 4, 4, 1, 0),
                    2,
                    bench.floats(DataType.FP32, gradientFactor)));
          });
    }
  }

  @Test
  void summarize() {
    KernelOracle.check(
        1e-12,
        bench ->
            new CollectStatistics(
                bench.doubles(0, 1, 2, 77),
                5,
                bench.doubles(new Random(1).doubles(3001).toArray()),
                bench.doubles(10, 20),
                bench.zeros(DataType.FP64, StepStatistics.LENGTH)));
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 3})
  void chooseCoefficients(int status) {
    KernelOracle.check(
        0,
        bench ->
            new ChooseCoefficients(
                bench.doubles(status, 0, 0, 8, 8, 2, 0),
                bench.random(DataType.FP32, 2 * 72, 1),
                bench.zeros(DataType.FP32, 72)));
  }

  @Test
  void publishOutcome() {
    try (Device device = Bench.openGpu();
        Bench bench = new Bench(device)) {
      PublishOutcome publish =
          new PublishOutcome(
              bench.doubles(1, 2, 3, 4, 5, 6, 7),
              bench.allocate(Placement.STAGING, DataType.FP64, StepOutcome.LENGTH),
              bench.allocate(Placement.STAGING, DataType.INT64, 1));
      bench.run(publish);
      long first = publish.nanos();
      bench.run(publish);
      assertThat(StepOutcome.read(publish.onHost()))
          .isEqualTo(new StepOutcome(StepOutcome.Status.OVERFLOW, 2, 3, 4, 5, 6, 7));
      assertThat(publish.nanos()).isGreaterThan(first);
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void decideThroughEveryOutcome(boolean consecutive) {
    double overflow = Double.POSITIVE_INFINITY;
    double[][] secondRank = {
      {9, 1, 3, 7},
      {overflow, 1, 3, 7},
      {1e6, 1, 3, 7},
      {overflow, 1, 3, 7},
      {4, 1, 3, 7},
      {4, 1, 3, 7},
      {4, 1, 3, 7},
      {Double.NaN, 1, 3, 7},
      {overflow, 1, 3, 7},
      {overflow, 1, 3, 7},
      {overflow, 1, 3, 7},
      {overflow, 1, 3, 7},
      {4, 1, -2, 7},
      {4, 1, 3, 8},
      {4, 1, 3, 7}
    };
    DecideUpdate.Rules rules =
        new DecideUpdate.Rules(2, 0.5, 4, new LossScaling(8, 2, 2, consecutive, 2));
    KernelOracle.checkAll(
        1e-6,
        bench -> {
          Buffer outcome = bench.doubles(0, 0, 0, 8, 8, 2, 0);
          Buffer lossFactor = bench.floats(DataType.FP32, 2);
          return Arrays.stream(secondRank)
              .<Op>map(
                  other ->
                      new DecideUpdate(
                          rules,
                          bench.doubles(16, 5, 2, 7, other[0], other[1], other[2], other[3]),
                          outcome,
                          bench.zeros(DataType.FP32, 1),
                          lossFactor))
              .toList();
        });
  }
}
