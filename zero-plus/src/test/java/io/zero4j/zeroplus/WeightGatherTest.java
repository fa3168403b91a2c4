package io.zero4j.zeroplus;

import static io.zero4j.zeroplus.Modes.gathering;
import static io.zero4j.zeroplus.Modes.trial;
import static io.zero4j.zeroplus.Modes.weights;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.memory.Category;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** qwZ, hpZ, hybrid sharding and frozen weights in int8. */
class WeightGatherTest {
  private static final ZeroPlusSettings.Weights HIERARCHICAL =
      new ZeroPlusSettings.Weights(false, false, 1, true);
  private static final BucketPolicy KEEP_ALL =
      new BucketPolicy(0, 0, 0, Long.MAX_VALUE, Long.MAX_VALUE);
  private static final Precision BF16 = Trial.mixed(DataType.BF16, LossScaling.NONE);

  private final Toy tied = Toy.tied();
  private final Toy large = Toy.chain(40_957, 40_957, 40_957, 40_957, 40_957, 40_957);

  @ParameterizedTest
  @CsvSource({"4, 2", "6, 2", "6, 3"})
  void twoHopsChangeNoBit(int ranks, int group) {
    // Most shards of the small tensors are nothing but padding.
    for (Toy toy : List.of(tied, Toy.chain(1, 0, ranks - 1, 997, 1))) {
      History plain = new Trial(toy, 3, ranks).accumulation(2).loop();
      for (ZeroPlusSettings.Weights mode : List.of(weights(false, group), HIERARCHICAL)) {
        assertThat(trial(toy, 3, ranks, group, gathering(ranks, mode)).accumulation(2).loop())
            .isEqualTo(plain);
      }
    }
  }

  @Test
  void withSecondaryShardsWeightsCrossNodesOnceAStep() {
    Traffic traffic =
        Modes.traffic(trial(large, 3, 4, 2, gathering(4, weights(false, 2))).accumulation(3));
    long halfModelBytes = 6 * 41_216 * 4 / 2;
    assertThat(traffic.crossNodeBytes())
        .as("one gather and three reductions")
        .isCloseTo(4 * halfModelBytes, within(100L));
  }

  @Test
  void frozenSecondaryShardsOutliveSteps() {
    List<Unit> units =
        IntStream.range(0, 5)
            .mapToObj(
                i ->
                    Toy.unit(
                        "u" + i,
                        Toy.parameter("w" + i, 256),
                        Toy.parameter("f" + i, 25_600).frozen()))
            .toList();
    Traffic traffic =
        Modes.traffic(trial(new Toy(units), 3, 4, 2, gathering(4, weights(false, 2))));
    assertThat(traffic.crossNodeBytes()).isCloseTo(5 * 256 * 4, within(100L));
  }

  @ParameterizedTest
  @CsvSource({"false, false", "true, false", "false, true", "true, true"})
  void noSecondaryShardOutlivesAWrite(boolean quantized, boolean frozenQuantized) {
    Function<Integer, History> run =
        group -> {
          Trial trial =
              trial(
                  tied,
                  3,
                  4,
                  2,
                  gathering(
                      4, new ZeroPlusSettings.Weights(quantized, frozenQuantized, group, false)));
          return trial
              .onEngines(
                  (engine, rank) -> {
                    StepResult first = trial.step(engine, 0, rank);
                    tied.units().forEach(unit -> engine.forward(unit).close());
                    tied.parameters()
                        .forEach(
                            each ->
                                engine.writeWeights(
                                    each, Initializer.normal(0.5f, 9, each.name())));
                    return History.of(engine, tied, List.of(first, trial.step(engine, 1, rank)));
                  })
              .getFirst();
        };
    assertThat(run.apply(2)).isEqualTo(run.apply(1));
  }

  @ParameterizedTest
  @CsvSource({"3, 1, false", "6, 3, false", "6, 2, true"})
  void allRanksAndBothPassesSeeTheSameRoundedWeightsWhileMastersStayExact(
      int ranks, int group, boolean kept) {
    Toy toy = Toy.chain(997, 1, 2049, 300, 65);
    Trial trial = trial(toy, 3, ranks, group, gathering(ranks, weights(true, group)));
    if (kept) {
      trial.buckets(KEEP_ALL);
    }
    Parameter watched = toy.parameters().getFirst();
    float[] exact =
        new Trial(toy, 0, 1).onEngines((engine, _) -> Modes.stored(engine, watched)).getFirst();
    List<float[]> seen =
        trial.onEngines(
            (engine, _) -> {
              Unit unit = toy.units().getFirst();
              float[] forward;
              try (Lease lease = engine.forward(unit)) {
                forward = Toy.values(lease.weights(watched));
              }
              toy.units().forEach(other -> engine.forward(other).close());
              try (Lease lease = engine.backward(unit)) {
                assertThat(Toy.values(lease.weights(watched))).isEqualTo(forward);
              }
              assertThat(Modes.stored(engine, watched)).isEqualTo(exact);
              return forward;
            });
    assertThat(seen).allSatisfy(each -> assertThat(each).isEqualTo(seen.getFirst()));
    assertThat(distance(seen.getFirst(), exact)).isPositive().isLessThan(halfStep(exact));
  }

  private static double distance(float[] left, float[] right) {
    return IntStream.range(0, left.length)
        .mapToDouble(i -> Math.abs(left[i] - right[i]))
        .max()
        .orElseThrow();
  }

  private static double halfStep(float[] values) {
    return distance(values, new float[values.length]) / 253;
  }

  @Test
  void quantizedTrainingIsTheSameWhereverWeightsLive() {
    Toy toy = Toy.chain(997, 1, 2049, 300, 65);
    for (Precision precision : List.of(Precision.FP32, BF16)) {
      Supplier<Trial> trial =
          () -> trial(toy, 3, 3, 1, gathering(3, weights(true, 1))).precision(precision);
      History pooled = trial.get().loop();
      pooled.assertMatches(trial.get().reference(), 0.03);
      assertThat(trial.get().buckets(KEEP_ALL).loop()).isEqualTo(pooled);
    }
  }

  @Test
  void frozenWeightsInInt8TakeHalfTheMemoryAndAreRoundedOnce() {
    Parameter frozen = Toy.parameter("f", 200_003).frozen();
    Toy toy =
        new Toy(
            List.of(
                Toy.unit("a", frozen),
                Toy.unit("b", Toy.parameter("w", 90), Toy.parameter("g", 77).frozen())));
    Trial trial =
        trial(toy, 3, 3, 3, gathering(3, new ZeroPlusSettings.Weights(false, true, 1, false)))
            .precision(BF16);
    assertThat(Modes.footprint(trial).deviceBytes(Category.PARAMETERS))
        .isLessThan(
            Modes.footprint(new Trial(toy, 3, 3).precision(BF16)).deviceBytes(Category.PARAMETERS)
                * 52
                / 100);
    float[] exact =
        new Trial(toy, 0, 1).onEngines((engine, _) -> Modes.stored(engine, frozen)).getFirst();
    trial.onEngines(
        (engine, rank) -> {
          float[] before = Modes.stored(engine, frozen);
          assertThat(distance(before, exact)).isPositive().isLessThan(halfStep(exact));
          trial.step(engine, 0, rank);
          assertThat(Modes.stored(engine, frozen)).isEqualTo(before);
          engine.writeWeights(frozen, Initializer.normal(9, 2, "other"));
          engine.writeWeights(
              frozen,
              (first, values) -> System.arraycopy(before, (int) first, values, 0, values.length));
          return assertThat(Modes.stored(engine, frozen)).isEqualTo(before);
        });
    assertThat(trial.loop().losses().getFirst())
        .isCloseTo(trial.reference().history().losses().getFirst(), withinPercentage(3));
  }

  @ParameterizedTest
  @ValueSource(ints = {3, 2, 5})
  void frozenWeightsInInt8ResumeWithTheirBitsOnAnyRanks(int after, @TempDir Path folder) {
    Parameter frozen = Toy.parameter("f", 100_003).frozen();
    Toy toy =
        new Toy(
            List.of(
                Toy.unit("a", Toy.parameter("g", 77).frozen(), frozen),
                Toy.unit("b", Toy.parameter("w", 90))));
    Function<Integer, Trial> on =
        ranks ->
            trial(
                toy,
                3,
                ranks,
                1,
                gathering(ranks, new ZeroPlusSettings.Weights(false, true, 1, false)));
    float[] saved =
        on.apply(3)
            .onEngines(
                (engine, _) -> {
                  engine.writeWeights(frozen, Initializer.normal(0.02f, 5, "trained"));
                  engine.save(folder, Map.of());
                  return Modes.stored(engine, frozen);
                })
            .getFirst();
    on.apply(after)
        .onEngines(
            (engine, _) -> {
              engine.load(folder);
              try (Lease lease = engine.forward(toy.units().getFirst())) {
                return assertThat(distance(Toy.values(lease.weights(frozen)), saved)).isZero();
              }
            });
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aLoadWarnsIfItRoundsFrozenWeightsAnew(boolean savedInInt8, @TempDir Path folder) {
    Toy toy =
        new Toy(
            List.of(
                Toy.unit("a", Toy.parameter("f", 5_003).frozen()),
                Toy.unit("b", Toy.parameter("w", 90))));
    trial(toy, 3, 2, 1, gathering(2, new ZeroPlusSettings.Weights(false, savedInInt8, 1, false)))
        .onEngines(
            (engine, rank) -> {
              engine.save(folder, Map.of());
              return rank;
            });
    ByteArrayOutputStream log = new ByteArrayOutputStream();
    PrintStream err = System.err;
    System.setErr(new PrintStream(log, true, UTF_8));
    try {
      trial(toy, 3, 3, 1, gathering(3, new ZeroPlusSettings.Weights(false, true, 1, false)))
          .onEngines((engine, _) -> engine.load(folder));
    } finally {
      System.setErr(err);
    }
    assertThat(log.toString(UTF_8).lines().filter(line -> line.contains("rounded anew")))
        .hasSize(savedInInt8 ? 0 : 1);
  }

  @Test
  void aModeThatThisModelOrTheseNodesLeaveIdleGivesAWarning() {
    ZeroPlusSettings all = gathering(4, new ZeroPlusSettings.Weights(true, true, 2, true));
    Function<Trial, String> warnings =
        trial ->
            String.join(
                "\n", trial.onEngines((engine, _) -> engine.diagnostics().warnings()).getFirst());
    assertThat(warnings.apply(trial(tied, 3, 4, 2, all))).isEmpty();
    assertThat(warnings.apply(trial(Toy.chain(99, 99), 3, 4, 2, all)))
        .isEqualTo("zero_quantized_nontrainable_weights has nothing to do: no parameter is frozen");
    assertThat(warnings.apply(trial(tied, 3, 4, 4, all).buckets(KEEP_ALL)))
        .contains(
            "all frozen weights stay gathered",
            "zero_hpz_partition_size has nothing to do",
            "mics_hierarchical_params_gather has nothing to do");
  }

  @ParameterizedTest
  @CsvSource({"1, 4, 2", "2, 6, 3", "3, 6, 2", "3, 3, 1", "3, 8, 4"})
  void hybridShardingIsExact(int stage, int ranks, int group) {
    trial(tied, stage, ranks, ranks % 2 == 0 ? 2 : 1, gathering(group, HIERARCHICAL))
        .accumulation(2)
        .clipNorm(0.05)
        .assertMatches();
  }

  @Test
  void hybridShardingCrossesGroupsOnceAStep() {
    Traffic traffic =
        Modes.traffic(trial(large, 3, 4, 2, gathering(2, weights(false, 1))).accumulation(4));
    assertThat(traffic.crossNodeBytes())
        .as("one all-reduce")
        .isCloseTo(6 * 41_088 * 4, within(100L));
  }
}
