package io.zero4j.zeroplus.compress;

import static io.zero4j.zeroplus.compress.ScriptedGradients.NOISE;
import static io.zero4j.zeroplus.compress.ScriptedGradients.delivered;
import static io.zero4j.zeroplus.compress.ScriptedGradients.lowRank;
import static io.zero4j.zeroplus.compress.ScriptedGradients.tensor;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class PowerSgdTest {
  /** A matrix that is expected to be compressed, and where it starts among all weights. */
  private record Expected(String name, int first, int rows, int columns) {}

  @ParameterizedTest
  @CsvSource({"1, 1", "4, 1", "9, 3"})
  void agreesWithTheTextbookStepByStep(int rank, int microBatches) {
    ScriptedGradients job =
        new ScriptedGradients(
            lowRank(rank, 3),
            0,
            3,
            3,
            tensor("wide", 31, 270),
            tensor("bias", 1, 77),
            tensor("convolution", 70, 5, 2, 2),
            tensor("tiny", 2, 2),
            tensor("none", 0, 5));
    job.microBatches(microBatches).trial.accumulation(microBatches);
    assertFollows(
        job,
        rank,
        3,
        1,
        new Expected("wide", 0, 31, 270),
        new Expected("convolution", 8447, 70, 20));
  }

  /** Of 1,664 elements in each shard, the first has 33 whole rows and 14 more, which go exactly. */
  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void aShardsRowsAreAMatrixOfTheirOwn(int stage) {
    ScriptedGradients job =
        new ScriptedGradients(
            lowRank(2, 3), stage, 4, 2, tensor("cut", 64, 50), tensor("bias", 90));
    assertFollows(job, 2, 4, 2, new Expected("cut", 0, 33, 50), new Expected("cut", 1700, 30, 50));
  }

  /** The last two buckets travel together, and the first, which is larger, alone. */
  @ParameterizedTest
  @ValueSource(ints = {1, 2})
  void bucketsThatTravelTogetherFollowItToo(int microBatches) {
    ScriptedGradients job =
        new ScriptedGradients(
                lowRank(3, 3),
                0,
                2,
                2,
                tensor("a.w", 40, 31),
                tensor("b.w", 20, 31),
                tensor("c.bias", 5),
                tensor("d.w", 30, 21))
            .microBatches(microBatches);
    assertFollows(
        job,
        3,
        2,
        1,
        new Expected("a.w", 0, 40, 31),
        new Expected("b.w", 1240, 20, 31),
        new Expected("d.w", 1865, 30, 21));
  }

  private static void assertFollows(
      ScriptedGradients job, int rank, int ranks, int group, Expected... matrices) {
    List<TextbookPowerSgd> textbooks =
        Stream.of(matrices)
            .map(
                each ->
                    new TextbookPowerSgd(each.name, each.rows, each.columns, rank, ranks / group))
            .toList();
    List<float[]> weights = job.run(8);
    for (int step = 0; step < weights.size(); step++) {
      double[] expected = job.sum(step, 0, ranks);
      for (int index = 0; index < matrices.length && step >= 2; index++) {
        Expected matrix = matrices[index];
        List<double[]> gradients = new ArrayList<>();
        for (int first = 0; first < ranks; first += group) {
          gradients.add(
              Arrays.copyOfRange(
                  job.sum(step, first, group),
                  matrix.first,
                  matrix.first + matrix.rows * matrix.columns));
        }
        double[] approximation = textbooks.get(index).step(gradients);
        System.arraycopy(approximation, 0, expected, matrix.first, approximation.length);
      }
      assertThat(delivered(weights, step))
          .as("step " + (step + 1))
          .containsExactly(expected, within(2e-4));
    }
  }

  /** LoRA's A has no gradient at first, and a batch of one row gives rank 1. */
  @Test
  void gradientsOfLowerRankArriveWholeEvenAfterZeros() {
    ScriptedGradients job =
        new ScriptedGradients(lowRank(4, 1), 0, 2, 2, tensor("matrix", 40, 30))
            .script(
                (parameter, step, rank, _) -> {
                  double[] sides = NOISE.gradient(parameter, step, rank, 0);
                  return IntStream.range(0, 1200)
                      .mapToDouble(at -> step % 3 == 0 ? 0 : sides[at / 30] * sides[50 + at % 30])
                      .toArray();
                });
    List<float[]> weights = job.run(6);
    for (int step = 0; step < weights.size(); step++) {
      assertThat(delivered(weights, step)).containsExactly(job.sum(step, 0, 2), within(1e-3));
    }
  }

  @Test
  void aBucketSendsItsFactorsAndItsVectors() {
    ScriptedGradients job =
        new ScriptedGradients(
            lowRank(2, 1), 0, 2, 2, tensor("a", 100, 60), tensor("b", 60, 20), tensor("bias", 7));
    List<Long> sent =
        job.trial.onEngines(
            (engine, rank) -> {
              job.step(engine, 0, rank);
              return engine.diagnostics().traffic().perRankBytes();
            });
    long decision = 32;
    assertThat(sent).containsOnly(Float.BYTES * (2L * (160 + 80) + 7) + decision);
  }

  @Test
  void aRankThatGainsNothingIsExactAndSaysSo() {
    ScriptedGradients job =
        new ScriptedGradients(lowRank(10, 1), 0, 2, 2, tensor("matrix", 20, 20));
    assertThat(delivered(job.run(1), 0)).containsExactly(job.sum(0, 0, 2), within(1e-6));
    assertThat(job.trial.onEngines((engine, _) -> engine.diagnostics().warnings()).getFirst())
        .singleElement()
        .asString()
        .contains("nothing to do", "lower gradient_compression.rank");
  }
}
