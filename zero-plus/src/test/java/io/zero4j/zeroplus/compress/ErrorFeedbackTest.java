package io.zero4j.zeroplus.compress;

import static io.zero4j.zeroplus.compress.ScriptedGradients.NOISE;
import static io.zero4j.zeroplus.compress.ScriptedGradients.delivered;
import static io.zero4j.zeroplus.compress.ScriptedGradients.lowRank;
import static io.zero4j.zeroplus.compress.ScriptedGradients.sparse;
import static io.zero4j.zeroplus.compress.ScriptedGradients.tensor;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.runtime.DataType;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** What both methods must do with their residuals. */
class ErrorFeedbackTest {
  static List<GradientCompression> methods() {
    return List.of(lowRank(2, 1), sparse(0.05, 1));
  }

  /** In groups of two, the second shard holds no matrix. */
  private static ScriptedGradients job(GradientCompression method, int stage, int ranks) {
    return new ScriptedGradients(
        method, stage, ranks, 2, tensor("matrix", 40, 36), tensor("vector", 1500));
  }

  private static Precision fp16(LossScaling scaling) {
    return new Precision(DataType.FP16, DataType.FP32, DataType.FP32, scaling);
  }

  @ParameterizedTest
  @MethodSource("methods")
  void anOverflowOnOneRankSkipsTheStepAndLeavesNoResidual(GradientCompression method) {
    for (double poison : new double[] {1e6, Double.NaN}) {
      ScriptedGradients job =
          job(method, 2, 4)
              .script(
                  (parameter, step, rank, index) -> {
                    double[] values = NOISE.gradient(parameter, step, rank, index);
                    if (step == 1 && rank == 3 && parameter.name().equals("matrix")) {
                      values[1400] = poison;
                    }
                    return values;
                  });
      job.trial.precision(fp16(new LossScaling(64, 100, 1, false, 1)));
      List<float[]> weights = job.run(4);
      assertThat(weights.get(1)).isEqualTo(weights.get(0));
      ScriptedGradients fresh =
          job(method, 2, 4)
              .script(
                  (parameter, step, rank, index) ->
                      NOISE.gradient(parameter, step + 2, rank, index));
      fresh.trial.precision(fp16(LossScaling.fixed(32)));
      assertThat(delivered(weights, 3)).containsExactly(delivered(fresh.run(2), 1), within(1e-4));
    }
  }

  @ParameterizedTest
  @MethodSource("methods")
  void theResidualFollowsAGrowingLossScale(GradientCompression method) {
    ScriptedGradients growing = job(method, 0, 2);
    growing.trial.precision(fp16(new LossScaling(64, 1, 1, false, 1)));
    ScriptedGradients fixed = job(method, 0, 2);
    fixed.trial.precision(fp16(LossScaling.fixed(64)));
    assertThat(growing.run(5).getLast()).containsExactly(fixed.run(5).getLast(), within(1e-5f));
  }

  @ParameterizedTest
  @MethodSource("methods")
  void moreMicroBatchesThanExpectedAreCompressedAsOneStep(GradientCompression method) {
    for (int stage : new int[] {0, 1, 3}) {
      ScriptedGradients expected = job(method, stage, 4).microBatches(3);
      expected.trial.accumulation(3);
      assertThat(job(method, stage, 4).microBatches(3).run(3).getLast())
          .containsExactly(expected.run(3).getLast(), within(2e-4f));
    }
  }

  @ParameterizedTest
  @MethodSource("methods")
  void aCheckpointKeepsTheResidualOnTheSameRanksAndDropsItOnOthers(
      GradientCompression method, @TempDir Path folder) {
    ScriptedGradients job = job(method, 3, 4);
    List<float[]> whole =
        job.run(
            (engine, rank) -> {
              job.step(engine, 0, rank);
              float[] saved = job.step(engine, 1, rank);
              engine.save(folder, Map.of());
              engine.awaitSave();
              return List.of(saved, job.step(engine, 2, rank));
            });
    assertThat(resumed(job, folder)).isEqualTo(whole.getLast());

    ScriptedGradients fresh =
        job(method, 0, 3)
            .script((parameter, _, rank, index) -> NOISE.gradient(parameter, 2, rank, index));
    assertThat(delivered(List.of(whole.getFirst(), resumed(job(method, 0, 3), folder)), 1))
        .containsExactly(delivered(fresh.run(1), 0), within(1e-5));
  }

  private static float[] resumed(ScriptedGradients job, Path folder) {
    return job.run(
            (engine, rank) -> {
              engine.load(folder);
              return List.of(job.step(engine, 2, rank));
            })
        .getFirst();
  }
}
