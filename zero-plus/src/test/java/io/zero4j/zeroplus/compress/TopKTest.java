package io.zero4j.zeroplus.compress;

import static io.zero4j.zeroplus.compress.ScriptedGradients.delivered;
import static io.zero4j.zeroplus.compress.ScriptedGradients.sparse;
import static io.zero4j.zeroplus.compress.ScriptedGradients.tensor;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.runtime.DataType;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.testing.Trial;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TopKTest {
  private static final int ROWS = 70;
  private static final int COLUMNS = 131;
  private static final int ELEMENTS = ROWS * COLUMNS;

  @Test
  void agreesWithASortStepByStep() {
    ScriptedGradients job =
        new ScriptedGradients(
            sparse(0.01, 2), 0, 3, 3, tensor("matrix", ROWS, COLUMNS), tensor("bias", 9));
    List<float[]> weights = job.run(5);
    double[][] residuals = new double[3][ELEMENTS];
    for (int step = 0; step < weights.size(); step++) {
      double[] expected = job.sum(step, 0, 3);
      Arrays.fill(expected, 0, step == 0 ? 0 : ELEMENTS, 0);
      for (int rank = 0; rank < 3 && step > 0; rank++) {
        double[] residual = residuals[rank];
        double[] gradient = job.sum(step, rank, 1);
        Arrays.setAll(residual, at -> gradient[at] + residual[at] / 2);
        for (int at : best(residual, 92)) {
          expected[at] += residual[at];
          residual[at] = 0;
        }
      }
      assertThat(delivered(weights, step))
          .as("step " + (step + 1))
          .containsExactly(expected, within(1e-5));
    }
  }

  private static List<Integer> best(double[] values, int count) {
    double[] ofRow = new double[ROWS];
    double[] ofColumn = new double[COLUMNS];
    for (int at = 0; at < ELEMENTS; at++) {
      ofRow[at / COLUMNS] += Math.abs(values[at]) / COLUMNS;
      ofColumn[at % COLUMNS] += Math.abs(values[at]) / ROWS;
    }
    double floor = 0.1 * Arrays.stream(ofRow).sum() / ROWS;
    return IntStream.range(0, ELEMENTS)
        .boxed()
        .sorted(
            Comparator.comparingDouble(
                at ->
                    -Math.abs(values[at])
                        / (ofRow[at / COLUMNS] + floor)
                        / (ofColumn[at % COLUMNS] + floor)))
        .limit(count)
        .toList();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3})
  void allEntriesAreExactAndCostMore(int stage) {
    ScriptedGradients job =
        new ScriptedGradients(
            sparse(1, 1), stage, 4, 2, tensor("bias", 9), tensor("matrix", ROWS, COLUMNS));
    List<float[]> weights = job.run(2);
    assertThat(delivered(weights, 1)).containsExactly(job.sum(1, 0, 4), within(1e-5));
    assertThat(job.trial.onEngines((engine, _) -> engine.diagnostics().warnings()).getFirst())
        .singleElement()
        .asString()
        .contains("times as much as exact", "lower gradient_compression.density");
  }

  @Test
  void equalEntriesStillGiveTheFixedCount() {
    ScriptedGradients job =
        new ScriptedGradients(sparse(0.01, 1), 0, 2, 2, tensor("matrix", ROWS, COLUMNS))
            .script(
                (_, _, rank, _) -> IntStream.range(0, ELEMENTS).mapToDouble(_ -> rank).toArray());
    assertThat(Arrays.stream(delivered(job.run(1), 0)).filter(value -> value != 0))
        .hasSize(92)
        .containsOnly(1.0);
  }

  @Test
  void anEntryOfSixteenBitTrainingTakesFourBytes() {
    ScriptedGradients job =
        new ScriptedGradients(sparse(0.125, 1), 0, 2, 2, tensor("matrix", 256, 128));
    job.trial.precision(Trial.mixed(DataType.BF16, LossScaling.NONE));
    List<Long> sent =
        job.trial.onEngines(
            (engine, rank) -> {
              job.step(engine, 0, rank);
              return engine.diagnostics().traffic().perRankBytes();
            });
    long tiles = 4;
    long decision = 32;
    assertThat(sent).containsOnly(4096 * 4 + tiles * Integer.BYTES + decision);
  }
}
