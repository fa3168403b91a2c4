package io.zero4j.zeroplus;

import static io.zero4j.zeroplus.Modes.reducing;
import static io.zero4j.zeroplus.Modes.trial;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.memory.Category;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.BiFunction;
import java.util.function.ToDoubleFunction;
import java.util.function.ToLongFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** qgZ and error feedback. */
class QuantizedReductionTest {
  private static final ZeroPlusSettings.Loco LOCO = new ZeroPlusSettings.Loco(0.8f, 1024);

  private final Toy toy = Toy.tied();

  @ParameterizedTest
  @CsvSource({
    "2, 2, 2, 2",
    "3, 3, 1, 3",
    "2, 4, 2, 4",
    "3, 6, 2, 6",
    "3, 6, 3, 6",
    "3, 6, 2, 3",
    "2, 8, 2, 4"
  })
  void everyTopologyGivesTheMean(int stage, int ranks, int ranksPerNode, int shardGroup) {
    Trial trial =
        trial(toy, stage, ranks, ranksPerNode, reducing(shardGroup, 8, null)).accumulation(2);
    History history = trial.loop();
    history.assertMatches(trial.reference(), 0.005);
    assertThat(history).isNotEqualTo(new Trial(toy, stage, ranks).accumulation(2).loop());
  }

  /**
   * What one step of SGD at rate 1 takes off weights of zero, when rank r's gradient at i is given.
   */
  private static float[] meanOf(
      int ranks, int ranksPerNode, int elements, BiFunction<Integer, Integer, Float> gradient) {
    Parameter weights = Parameter.of("w", (_, values) -> Arrays.fill(values, 0), elements);
    Unit unit = Toy.unit("u", weights);
    return trial(new Toy(List.of(unit)), 2, ranks, ranksPerNode, reducing(ranks, 4, null))
        .precision(Trial.mixed(DataType.BF16, LossScaling.NONE))
        .optimizer(new Sgd(0, 0, false), new LearningRateSchedule.Constant(1), 0)
        .onEngines(
            (engine, rank) -> {
              try (Lease lease = engine.backward(unit)) {
                Buffer into = lease.gradient(weights).buffer();
                IntStream.range(0, elements)
                    .forEach(i -> into.write(i, new float[] {-gradient.apply(rank, i)}, 0, 1));
              }
              engine.step();
              return Modes.stored(engine, weights);
            })
        .getFirst();
  }

  @ParameterizedTest
  @CsvSource({"3, 3", "6, 2", "6, 3"})
  void anOutlierCostsOnlyItsOwnBlockAndZerosStayZero(int ranks, int ranksPerNode) {
    int elements = 6 * 512 - 5;
    float[] mean =
        meanOf(
            ranks,
            ranksPerNode,
            elements,
            (rank, i) -> i < 256 ? 0 : i == 300 && rank == 1 ? 4096 : (i * 7 % 129 - 64) / 64f);
    assertThat(Arrays.copyOf(mean, 256)).containsOnly(0);
    assertThat(mean[300]).isCloseTo(4096f / ranks, within(1f));
    for (int i = 512; i < elements; i++) {
      assertThat(mean[i])
          .as("half a step in each hop")
          .isCloseTo((i * 7 % 129 - 64) / 64f, within(2 / 14f));
    }
  }

  @Test
  void oneInfinitySkipsTheStep() {
    assertThat(
            meanOf(6, 3, 1001, (rank, i) -> rank == 4 && i == 1000 ? Float.POSITIVE_INFINITY : 1))
        .containsOnly(0);
  }

  private Trial repeating(
      ZeroPlusSettings.@Nullable Loco loco, LossScaling scaling, int overflowing) {
    return trial(toy, 3, 4, 2, reducing(4, 4, loco))
        .precision(new Precision(DataType.FP32, DataType.FP32, DataType.FP32, scaling))
        .data(
            (step, rank) ->
                List.of(
                    step == overflowing && rank == 3
                        ? new Toy.Sample(Double.NaN, 1, toy.sample(0).path())
                        : toy.sample(rank)));
  }

  private Trial repeating(ZeroPlusSettings.@Nullable Loco loco) {
    return repeating(loco, LossScaling.NONE, -1);
  }

  @Test
  void feedbackKeepsTheWeightsCloserToExactTraining() {
    ToDoubleFunction<Trial> error =
        trial -> {
          trial
              .steps(30)
              .optimizer(new Sgd(0, 0, false), new LearningRateSchedule.Constant(1e-3), 0);
          List<Double> exact = trial.reference().history().weights();
          List<Double> got = trial.loop().weights();
          return IntStream.range(0, exact.size())
              .mapToDouble(i -> Math.abs(exact.get(i) - got.get(i)))
              .sum();
        };
    assertThat(error.applyAsDouble(repeating(new ZeroPlusSettings.Loco(0, 1024))))
        .isLessThan(error.applyAsDouble(repeating(null)) / 3);
  }

  @Test
  void errorsAreDroppedOnTime() {
    History without = repeating(null).loop();
    assertThat(repeating(new ZeroPlusSettings.Loco(0.8f, 1)).loop()).isEqualTo(without);
    assertThat(repeating(LOCO).loop()).isNotEqualTo(without);
  }

  @Test
  void errorsAreDroppedAfterAnOverflow() {
    assertThat(repeating(LOCO, LossScaling.NONE, 1).steps(3).loop().weights())
        .isEqualTo(repeating(null).steps(2).loop().weights());
  }

  @Test
  void errorsFollowTheLossScale() {
    assertThat(repeating(LOCO, new LossScaling(4, 1, 1, false, 1), -1).steps(5).loop())
        .isEqualTo(repeating(LOCO).steps(5).loop());
  }

  @Test
  void errorsAreInTheLedger() {
    Toy large = Toy.chain(102_000, 102_000);
    ToLongFunction<ZeroPlusSettings> bytes =
        settings ->
            Modes.footprint(trial(large, 2, 4, 2, settings)).deviceBytes(Category.GRADIENTS);
    assertThat(
            (bytes.applyAsLong(reducing(4, 4, LOCO)) - bytes.applyAsLong(reducing(4, 4, null)))
                / 204_000.0)
        .isBetween(1.5, 1.55);
  }

  @Test
  void allThreeModesSendAQuarterAcrossNodes() {
    Toy large = Toy.chain(102_000, 102_000, 102_000, 102_000);
    ZeroPlusSettings all =
        new ZeroPlusSettings(
            4,
            256,
            Modes.weights(true, 2),
            Optional.of(
                new ZeroPlusSettings.Gradients(4, 8, OptionalLong.empty(), Optional.empty())),
            Optional.empty());
    Traffic traffic =
        Modes.traffic(
            trial(large, 3, 4, 2, all).precision(Trial.mixed(DataType.BF16, LossScaling.NONE)));
    // Half of three 16-bit model sizes leaves each of two nodes.
    assertThat(3 * 408_000.0 / traffic.crossNodeBytes()).isBetween(3.85, 3.92);
  }
}
