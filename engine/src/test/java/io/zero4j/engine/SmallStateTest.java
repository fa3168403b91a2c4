package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.DataType;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.settings.StateTypes;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Masters and moments in 16 and 8 bits. */
class SmallStateTest {
  private static final Toy TOY = Offloaded.toy();

  @TempDir Path folder;

  static List<StateTypes> kinds() {
    return List.of(
        new StateTypes(DataType.BF16, DataType.BF16, 1),
        new StateTypes(DataType.FP32, DataType.UINT8, 1));
  }

  /** All ranks have the same rows, so that 1, 2 and 4 of them have the same mean gradient. */
  private static Trial trial(StateTypes state, int stage, int ranks, double rate) {
    return new Trial(TOY, stage, ranks)
        .precision(
            new Precision(DataType.BF16, DataType.BF16, DataType.BF16, LossScaling.NONE, state))
        .optimizer(
            new Adam(0.9, 0.95, 1e-8, true, true), new LearningRateSchedule.Constant(rate), 0.1)
        .data((step, _) -> List.of(TOY.sample(step)));
  }

  private static Trial trial(StateTypes state, int stage, int ranks) {
    return trial(state, stage, ranks, 1e-4);
  }

  private Trial offloaded(StateTypes state, String optimizer) {
    return Offloaded.to(trial(state, 3, 2), 2, optimizer, "device: \"cpu\"", folder);
  }

  @ParameterizedTest
  @MethodSource("kinds")
  void theRoundingDependsOnTheSeedAndNotOnTheLayout(StateTypes state) {
    List<Double> expected = trial(state, 0, 1).loop().weights();
    BucketPolicy merged = new BucketPolicy(1 << 20, 0, 0, 0, Long.MAX_VALUE);
    for (Trial other :
        List.of(
            trial(state, 1, 4).buckets(merged),
            offloaded(state, "device: \"cpu\", host_share: 0.5"),
            offloaded(state, "device: \"nvme\", host_share: 0.5"))) {
      assertThat(other.program().weights()).isEqualTo(expected);
    }
    StateTypes reseeded = new StateTypes(state.masters(), state.moments(), 2);
    assertThat(trial(reseeded, 0, 1).loop().weights()).isNotEqualTo(expected);
  }

  /** A step is about a twentieth of the distance between two weights in bf16. */
  @ParameterizedTest
  @MethodSource("kinds")
  void tinyUpdatesAddUp(StateTypes state) {
    List<Double> start = trial(state, 0, 1, 0).steps(1).loop().weights();
    List<Double> exactStart = trial(StateTypes.FP32, 0, 1, 0).steps(1).loop().weights();
    List<Double> exact = trial(StateTypes.FP32, 0, 1).steps(8).loop().weights();
    List<Double> rounded = trial(state, 0, 1).steps(8).loop().weights();
    double along = 0;
    double squares = 0;
    for (int i = 0; i < start.size(); i++) {
      double moved = exact.get(i) - exactStart.get(i);
      along += moved * (rounded.get(i) - start.get(i));
      squares += moved * moved;
    }
    assertThat(along / squares).isBetween(0.9, 1.1);
  }

  /** Rounded to nearest, the sums would stop at about a third. */
  @ParameterizedTest
  @MethodSource("kinds")
  void aThousandMicroBatchesAllCount(StateTypes state) {
    Toy toy = Toy.chain(200);
    Trial trial =
        new Trial(toy, 0, 1)
            .steps(1)
            .accumulation(1000)
            .precision(
                new Precision(DataType.BF16, DataType.BF16, DataType.BF16, LossScaling.NONE, state))
            .altering((sample, _) -> new Toy.Sample(0.3 + sample.x() / 100, 1, sample.path()));
    assertThat(trial.loop().norms().getFirst() / trial.reference().history().norms().getFirst())
        .isBetween(0.97, 1.03);
  }

  private List<Double> resumed(Trial before, Trial after) {
    Path saved = folder.resolve("saved");
    before.onEngines(
        (engine, rank) -> {
          IntStream.range(0, 2).forEach(step -> before.step(engine, step, rank));
          engine.save(saved, Map.of());
          return rank;
        });
    return after
        .onEngines(
            (engine, rank) -> {
              engine.load(saved);
              List<StepResult> steps =
                  List.of(after.step(engine, 2, rank), after.step(engine, 3, rank));
              return History.of(engine, TOY, steps);
            })
        .getFirst()
        .weights();
  }

  @ParameterizedTest
  @MethodSource("kinds")
  void aCheckpointKeepsEveryBitOnOtherRanks(StateTypes state) {
    assertThat(resumed(offloaded(state, "device: \"nvme\""), trial(state, 2, 4)))
        .isEqualTo(trial(state, 0, 1).loop().weights());
  }

  /** No master of so short a run meets a tie, where its weight would differ. */
  @Test
  void splitMastersAreThoseOfFp32OnAnyRanksAndThroughCheckpoints() {
    StateTypes split = new StateTypes(DataType.FP32, DataType.FP32, 0, true);
    List<Double> whole = trial(StateTypes.FP32, 0, 1).loop().weights();
    assertThat(trial(split, 3, 2).loop().weights()).isEqualTo(whole);
    assertThat(resumed(trial(split, 1, 4), trial(split, 2, 2))).isEqualTo(whole);
  }

  @Test
  void aRunGoesOnWithAnotherKindOfState() {
    StateTypes quantized = new StateTypes(DataType.FP32, DataType.UINT8, 0);
    List<Double> exact = trial(StateTypes.FP32, 0, 1).loop().weights();
    List<Double> changed =
        resumed(trial(StateTypes.FP32, 1, 1), offloaded(quantized, "device: \"cpu\""));
    double largest =
        IntStream.range(0, exact.size())
            .mapToDouble(i -> Math.abs(exact.get(i) - changed.get(i)))
            .max()
            .orElseThrow();
    assertThat(largest).as("against steps of 1e-4").isPositive().isLessThan(3e-5);
  }
}
