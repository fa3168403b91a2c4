package io.zero4j.sharding;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.testing.EveryStage;
import io.zero4j.sharding.testing.PlainComponents;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.List;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Steps whose gradients are not finite. */
class OverflowTest {
  private final Toy toy = Toy.chain(200, 90, 300);

  private Trial trial(int stage, DataType type, LossScaling scaling, IntPredicate overflows) {
    return new Trial(toy, stage, 3)
        .accumulation(3)
        .precision(Trial.mixed(type, scaling))
        .optimizer(new Adam(0.9, 0.95, 1e-8, true, true), update -> 0.001 * update, 0.1)
        .data(
            (step, rank) ->
                IntStream.range(0, 3)
                    .mapToObj(
                        i -> {
                          Toy.Sample sample = toy.sample(3 * rank + i);
                          return overflows.test(step) && rank == 1 && i == 1
                              ? new Toy.Sample(Double.NaN, 1, sample.path())
                              : sample;
                        })
                    .toList());
  }

  /** The steps, on whose scales and skips all ranks must agree. */
  private static List<StepResult> steps(Trial trial, int count) {
    List<List<StepResult>> all =
        trial.onEngines(
            (engine, rank) ->
                IntStream.range(0, count)
                    .mapToObj(step -> trial.step(engine, step, rank))
                    .toList());
    assertThat(
            all.stream()
                .map(
                    steps ->
                        steps.stream()
                            .map(step -> List.of(step.lossScale(), step.skipped()))
                            .toList())
                .distinct())
        .hasSize(1);
    return all.getLast();
  }

  @EveryStage
  void overflowInOneMicroBatchOfOneRankLeavesNoTrace(int stage) {
    for (DataType type : List.of(DataType.FP16, DataType.BF16, DataType.FP32)) {
      LossScaling scaling = type == DataType.FP16 ? LossScaling.fixed(64) : LossScaling.NONE;
      Trial interrupted = trial(stage, type, scaling, step -> step == 1).steps(4);
      assertThat(interrupted.loop().weights())
          .doesNotContain(Double.NaN)
          .isEqualTo(trial(stage, type, scaling, _ -> false).steps(3).loop().weights());
      List<StepResult> steps = steps(interrupted, 4);
      assertThat(steps).extracting(StepResult::skipped).containsExactly(false, true, false, false);
      assertThat(steps)
          .extracting(StepResult::learningRate)
          .containsExactly(0.001, 0.002, 0.002, 0.003);
    }
  }

  @Test
  void theScaleMovesAsDeepSpeedsDoes() {
    Trial trial =
        trial(3, DataType.FP16, new LossScaling(64, 2, 2, false, 1), step -> step < 3 || step == 6);
    assertThat(steps(trial, 11))
        .extracting(StepResult::lossScale)
        .containsExactly(64.0, 64.0, 32.0, 16.0, 16.0, 16.0, 32.0, 32.0, 32.0, 32.0, 64.0);
  }

  @EveryStage
  void gradientsAreUnscaledByTheScaleThatMadeThem(int stage) {
    new Trial(toy, stage, 2)
        .steps(6)
        .precision(Trial.mixed(DataType.FP16, new LossScaling(16, 1, 1, false, 1)))
        .assertMatches();
  }

  @Test
  void theExpectedTokensInTheLossFactorCancelFromTheFirstStepOn() {
    Trial trial =
        new Trial(toy, 2, 2)
            .precision(Trial.mixed(DataType.FP16, new LossScaling(64, 1, 1, false, 1)));
    trial.opener(
        (location, arena) ->
            Engine.open(location, toy.units(), trial.settings(), new PlainComponents(), arena, 8));
    trial.assertMatches();
    assertThat(trial.program()).isEqualTo(trial.loop());
  }

  @Test
  void anEpsilonThatFp16CannotHoldMakesNoNanOfAZeroGradient() {
    Trial trial =
        trial(3, DataType.FP16, LossScaling.fixed(64), _ -> false)
            .altering((sample, _) -> sample.through(0, 2));
    assertThat(trial.loop().weights()).allMatch(Double::isFinite);
    trial.assertMatches();
  }

  @Test
  void overflowAtTheLowestScaleIsAnError() {
    assertThatThrownBy(
            () -> steps(trial(2, DataType.FP16, new LossScaling(4, 10, 1, false, 1), _ -> true), 5))
        .isInstanceOf(RunFailedException.class)
        .hasMessageContainingAll("step 3", "lowest loss scale");
  }

  @Test
  void endlessSkippingIsAnError() {
    assertThatThrownBy(() -> steps(trial(1, DataType.BF16, LossScaling.NONE, _ -> true), 101))
        .hasMessageContaining("100 steps in a row were skipped");
  }
}
