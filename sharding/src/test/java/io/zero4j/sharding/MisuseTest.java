package io.zero4j.sharding;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;

/** Wrong calls are refused by name, and never give a wrong number. */
class MisuseTest {
  private final Toy toy = Toy.chain(100, 100, 100, 100);
  private final Unit unit = toy.units().getLast();
  private final Parameter weight = unit.parameters().getFirst();

  private void assertRefused(Consumer<Engine> misuse, String... words) {
    assertThatThrownBy(
            () ->
                new Trial(toy, 3, 2)
                    .onEngines(
                        (engine, rank) -> {
                          misuse.accept(engine);
                          return rank;
                        }))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(words);
  }

  @Test
  void aReleasedWeightCannotBeRead() {
    assertRefused(
        engine -> {
          Lease lease = engine.forward(unit);
          lease.close();
          lease.weights(weight);
        },
        "u3",
        "released");
  }

  @Test
  void aLeaseGivesOnlyWhatItHolds() {
    assertRefused(engine -> engine.forward(unit).gradient(weight), "backward lease");
    assertRefused(
        engine -> engine.forward(toy.units().getFirst()).weights(weight), "w3 is not in unit u0");
    assertRefused(engine -> engine.forward(unit.irregular()), "u3 is not this engine's");
    assertRefused(engine -> engine.forward(unit, 0), "no CUDA streams");
  }

  @Test
  void leasesThatShareASlotCannotBeHeldTogether() {
    assertRefused(engine -> toy.units().forEach(engine::forward), "u2 while u0", "irregular()");
  }

  @Test
  void aStepWaitsForLeasesToBeClosed() {
    assertRefused(
        engine -> {
          engine.backward(unit);
          engine.step();
        },
        "while u3 is leased");
  }

  @Test
  void aSecondBackwardMustBeDeclared() {
    assertRefused(
        engine -> {
          engine.backward(unit).close();
          engine.backward(unit);
        },
        "u3",
        "endMicroBatch()",
        "withBackwardUses");
  }

  @Test
  void aClosedEngineRefusesEverything() {
    assertRefused(
        engine -> {
          engine.close();
          engine.forward(unit);
        },
        "closed");
  }

  @Test
  void ranksWithDifferentJobsAreToldTheFirstDifference() {
    assertThatThrownBy(
            () ->
                new Trial(toy, 3, 2)
                    .onLocations(
                        location ->
                            new Trial(toy, 2 + location.world().rank(), 2)
                                .open(location, new MemoryArena())))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("rank 0 has stage 2 where rank 1 has stage 3");
    assertThatThrownBy(
            () ->
                new Trial(toy, 3, 2)
                    .onLocations(
                        location ->
                            new Trial(Toy.chain(5, 6 + location.world().rank()), 3, 2)
                                .open(location, new MemoryArena())))
        .hasMessageContainingAll("w1[6]", "w1[7]");
  }

  @Test
  void readingWeightsOnOneRankAloneIsAnError() {
    assertThatThrownBy(
            () ->
                new Trial(toy, 3, 2)
                    .onEngines(
                        (engine, rank) -> {
                          if (rank == 0) {
                            engine.readWeights(weight, (_, _) -> {});
                          }
                          return rank;
                        }))
        .hasMessageContainingAll("reading of w3", "rank 1 has ended");
  }
}
