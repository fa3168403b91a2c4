package io.zero4j.sharding;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.DataType;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.testing.EveryStage;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Every micro-batch counts once, by its weight. */
class AccumulationTest {
  private final Toy toy = Toy.chain(200, 90, 300, 10);

  @EveryStage
  void fourMicroBatchesCountOnceEach(int stage) {
    Trial trial = new Trial(toy, stage, 3).accumulation(4);
    trial.assertMatches();
    trial.program().assertMatches(trial.reference(), 2e-5);
  }

  @EveryStage
  void ranksAndMicroBatchesAreWeightedByTheirTokens(int stage) {
    List<Integer> tokens = List.of(3, 100, 0);
    new Trial(toy, stage, 3)
        .altering((sample, at) -> sample.weighing(tokens.get(at.getLast())))
        .assertMatches();
    new Trial(toy, stage, 1)
        .accumulation(3)
        .data(
            (step, _) ->
                IntStream.range(0, 3)
                    .mapToObj(i -> toy.sample(3 * step + i).weighing(tokens.get(i)))
                    .toList())
        .assertMatches();
  }

  @EveryStage
  void aWindowThatIsShorterOrLongerThanConfiguredHasItsTrueSize(int stage) {
    List<Integer> sizes = List.of(2, 1, 4, 3);
    Trial trial =
        new Trial(toy, stage, 3)
            .accumulation(2)
            .data(
                (step, rank) ->
                    IntStream.range(0, sizes.get(step))
                        .mapToObj(i -> toy.sample(20 * step + 5 * rank + i))
                        .toList());
    trial.assertMatches();
    trial.precision(Trial.mixed(DataType.BF16, LossScaling.NONE)).assertMatches();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void aRankWithoutDataOnlyHasToStep(int stage) {
    new Trial(toy, stage, 2)
        .data(
            (step, rank) ->
                step == 3 && rank == 1 ? List.of() : List.of(toy.sample(2 * step + rank)))
        .assertMatches();
  }

  @Test
  void aStepInWhichNothingCountsIsSkipped() {
    Trial trial = new Trial(toy, 3, 2).altering((sample, _) -> sample.weighing(0));
    assertThat(trial.onEngines((engine, rank) -> trial.step(engine, 0, rank).skipped()))
        .containsOnly(true);
    assertThat(trial.loop().weights()).isEqualTo(trial.steps(0).loop().weights());
  }

  @EveryStage
  void manySmallGradientsUnderBf16AddUpAsInFp32(int stage) {
    Parameter weight = Parameter.of("w", Initializer.constant(0), 1);
    Unit unit = Toy.unit("u", weight);
    float small = 1.0078125f / 1024;
    Trial trial =
        new Trial(new Toy(List.of(unit)), stage, 2)
            .accumulation(256)
            .precision(Trial.mixed(DataType.BF16, LossScaling.NONE));
    List<Double> norms =
        trial.onEngines(
            (engine, _) -> {
              for (int i = 0; i < 256; i++) {
                try (Lease lease = engine.backward(unit)) {
                  Lease.Gradient gradient = lease.gradient(weight);
                  gradient
                      .buffer()
                      .write(
                          0,
                          new float[] {
                            small + (gradient.add() ? Toy.values(gradient.buffer())[0] : 0)
                          },
                          0,
                          1);
                }
                engine.endMicroBatch(1, 0);
              }
              return engine.step().gradientNorm();
            });
    assertThat(norms).containsOnly((double) small);
  }

  @EveryStage
  void theWireMayBeNarrowerOrWiderThanTheGradients(int stage) {
    Trial trial = new Trial(toy, stage, 3).accumulation(2);
    trial
        .precision(new Precision(DataType.BF16, DataType.BF16, DataType.FP32, LossScaling.NONE))
        .assertMatches();
    History narrow =
        trial
            .precision(new Precision(DataType.FP32, DataType.FP32, DataType.BF16, LossScaling.NONE))
            .loop();
    narrow.assertMatches(trial.reference(), 1e-2);
    assertThat(narrow).isNotEqualTo(trial.precision(Precision.FP32).loop());
  }
}
