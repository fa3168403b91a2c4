package io.zero4j.sharding;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Footprint;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.testing.EveryStage;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Whatever the parameters' sizes and roles, sharded training matches one unsharded rank. */
class ShapesTest {
  private static final UpdateRule ADAMW = new Adam(0.9, 0.95, 1e-6, true, true);

  @EveryStage
  void awkwardSizesFirstAndLastMatch(int stage) {
    for (int ranks : new int[] {1, 3, 4}) {
      for (long size : new long[] {0, 1, ranks - 1, 131}) {
        Toy toy =
            new Toy(
                List.of(
                    Toy.unit("first", Toy.parameter("a", size), Toy.parameter("b", 70)),
                    Toy.unit("alone", Toy.parameter("c", size)),
                    Toy.unit("none"),
                    Toy.unit("large", Toy.parameter("d", 2000)),
                    Toy.unit("last", Toy.parameter("e", 65), Toy.parameter("f", size))));
        new Trial(toy, stage, ranks)
            .steps(2)
            .buckets(new BucketPolicy(300, 0, 0, 0, Long.MAX_VALUE))
            .assertMatches();
      }
    }
  }

  @EveryStage
  void tiedWeightsGetBothGradientsAndOneUpdate(int stage) {
    new Trial(Toy.tied(), stage, 3).accumulation(2).assertMatches();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void persistentKeptAndPooledBucketsOfOneModelMatch(int ranks) {
    new Trial(Toy.chain(10, 500, 20, 400, 300, 200), 3, ranks)
        .buckets(new BucketPolicy(0, 100, Long.MAX_VALUE, 500, Long.MAX_VALUE))
        .accumulation(2)
        .assertMatches();
  }

  @Test
  void aParameterInTwoUnitsIsRefusedWithTheWayToTieIt() {
    Parameter shared = Toy.parameter("table", 10);
    assertThatThrownBy(
            () ->
                new Trial(new Toy(List.of(Toy.unit("in", shared), Toy.unit("out", shared))), 3, 2)
                    .loop())
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("table", "withBackwardUses(2)");
  }

  @EveryStage
  void frozenWeightsKeepTheirBitsAndCostNoState(int stage) {
    Parameter frozen = Toy.parameter("frozen", 4096).frozen();
    Toy toy =
        new Toy(
            List.of(
                Toy.unit("a", Toy.parameter("a", 128)),
                Toy.unit("frozen", frozen),
                Toy.unit("b", Toy.parameter("b", 128))));
    Trial trial =
        new Trial(toy, stage, 2).optimizer(ADAMW, new LearningRateSchedule.Constant(0.01), 0.1);
    trial.assertMatches();
    assertThat(trial.loop().weights().subList(128, 128 + 4096))
        .isEqualTo(trial.steps(0).loop().weights().subList(128, 128 + 4096));
    Footprint footprint =
        trial.onEngines((engine, _) -> engine.diagnostics().footprint()).getFirst();
    assertThat(footprint.deviceBytes(Category.OPTIMIZER)).isEqualTo(256 * 8 / (stage == 0 ? 1 : 2));
    assertThat(footprint.deviceBytes(Category.GRADIENTS)).isEqualTo(256 * 4 / (stage < 2 ? 1 : 2));
  }

  @EveryStage
  void aUnitLeftOutOfAStepDoesNotReuseItsGradient(int stage) {
    new Trial(Toy.chain(100, 100, 100, 100, 100), stage, 3)
        .accumulation(2)
        .altering((sample, at) -> at.getFirst() % 2 == 1 ? sample.through(0, 1, 3) : sample)
        .assertMatches();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void aUnitThatOneRankUsesIsReducedWithZerosFromTheOthers(int stage) {
    new Trial(Toy.chain(100, 100, 100, 100, 100), stage, 3)
        .altering((sample, at) -> at.getLast() == 1 ? sample : sample.through(0, 1, 3))
        .assertMatches();
  }

  @EveryStage
  void ranksWithDifferentSeedsStartFromTheSameWeights(int stage) {
    List<float[]> seen =
        new Trial(Toy.chain(1), stage, 3)
            .onLocations(
                location -> {
                  Parameter weight =
                      Parameter.of("w", Initializer.normal(1, location.world().rank(), "w"), 500);
                  Unit unit = Toy.unit("u", weight);
                  try (Engine engine =
                          new Trial(new Toy(List.of(unit)), stage, 3)
                              .open(location, new MemoryArena());
                      Lease lease = engine.forward(unit)) {
                    return Toy.values(lease.weights(weight));
                  }
                });
    assertThat(seen)
        .allSatisfy(values -> assertThat(values).isEqualTo(seen.getFirst()).doesNotContain(0));
  }

  @Test
  void aCustomInitializerIsAskedOnlyForEachRanksShard() {
    AtomicLong asked = new AtomicLong();
    Initializer counting =
        (first, values) -> {
          asked.addAndGet(values.length);
          IntStream.range(0, values.length).forEach(i -> values[i] = first + i);
        };
    History start =
        new Trial(new Toy(List.of(Toy.unit("u", Parameter.of("w", counting, 50, 100)))), 3, 4)
            .steps(0)
            .loop();
    assertThat(start.weights())
        .isEqualTo(IntStream.range(0, 5000).asDoubleStream().boxed().toList());
    assertThat(asked).hasValue(5000);
  }

  @Test
  void firstWeightsAreNormalAndDoNotDependOnTheRanks() {
    Toy toy = Toy.chain(20_001);
    List<Double> weights = new Trial(toy, 3, 3).steps(0).loop().weights();
    assertThat(weights).isEqualTo(new Trial(toy, 0, 1).steps(0).loop().weights());
    assertThat(weights.stream().mapToDouble(each -> each).average().orElseThrow())
        .isCloseTo(0, within(0.01));
    assertThat(weights.stream().mapToDouble(each -> each * each).average().orElseThrow())
        .isCloseTo(0.09, within(0.003));
  }

  @EveryStage
  void writtenWeightsReachTheMastersAndTheNextLease(int stage) {
    Toy toy = Toy.tied();
    Trial trial =
        new Trial(toy, stage, 3)
            .precision(Trial.mixed(DataType.BF16, LossScaling.NONE))
            .optimizer(ADAMW, update -> update == 1 ? 0.1 : 0, 0);
    Unit unit = toy.units().get(3);
    trial.onEngines(
        (engine, rank) -> {
          trial.step(engine, 0, rank);
          unit.parameters()
              .forEach(parameter -> engine.writeWeights(parameter, Initializer.constant(0.25f)));
          trial.step(engine, 1, rank);
          try (Lease lease = engine.forward(unit)) {
            unit.parameters()
                .forEach(
                    parameter ->
                        assertThat(Toy.values(lease.weights(parameter))).containsOnly(0.25f));
          }
          engine.readWeights(
              unit.parameters().getFirst(), (_, values) -> assertThat(values).containsOnly(0.25f));
          return rank;
        });
  }

  @Tag("launcher") // The vector loops compute their own offsets.
  @Test
  void theLastElementOfAShardOverTwoGibibytesIsUpdatedAndRead() {
    long size = (1L << 29) + 3;
    Parameter weight = Parameter.of("w", Initializer.constant(1), size);
    Unit unit = Toy.unit("u", weight);
    float[] last = new float[1];
    new Trial(new Toy(List.of(unit)), 3, 1)
        .onEngines(
            (engine, rank) -> {
              try (Lease lease = engine.backward(unit)) {
                Buffer gradient = lease.gradient(weight).buffer();
                gradient.segment().fill((byte) 0);
                gradient.write(size - 1, new float[] {4}, 0, 1);
              }
              assertThat(engine.step().gradientNorm()).isEqualTo(4);
              engine.readWeights(weight, (_, values) -> last[0] = values[values.length - 1]);
              return rank;
            });
    assertThat(last[0]).isEqualTo(-1);
  }
}
