package io.zero4j.prefetch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.zero4j.prefetch.PrefetchSettings.Graphs;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.testing.EveryStage;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.BiFunction;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Units that are skipped, repeated or used out of order. */
class OrderTest {
  private static final Toy TOY = Toy.chain(100, 100, 100, 100, 100, 100, 100, 100);

  private static Trial prefetched(Toy toy, int stage) {
    return new Trial(toy, stage, 3)
        .componentFactory(TestSchedules.of(TestSchedules.overlapped(Graphs.AUTO)));
  }

  private static Toy.Sample shuffled(Toy.Sample sample, List<Integer> stepAndRank) {
    List<Integer> path = new ArrayList<>(sample.path());
    Collections.shuffle(path, new Random(stepAndRank.hashCode()));
    return new Toy.Sample(sample.x(), sample.weight(), path);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1})
  void gradientsMayComeInAnyOrderOnEachRank(int stage) {
    prefetched(TOY, stage).altering(OrderTest::shuffled).assertMatches();
  }

  @Test
  void atStage2NeighboursMaySwapAndAFartherStrayIsRefusedByName() {
    prefetched(TOY, 2)
        .altering(
            (sample, at) -> at.getLast() == 1 ? sample.through(1, 0, 2, 4, 3, 5, 7, 6) : sample)
        .assertMatches();
    assertThatThrownBy(
            () -> prefetched(TOY, 2).altering((sample, _) -> sample.through(7, 0, 1, 2)).loop())
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("u7", "irregular()");
  }

  @EveryStage
  void irregularUnitsMayBeUsedInAnyOrderAndNumberAtEveryStage(int stage) {
    Toy loose = new Toy(TOY.units().stream().map(Unit::irregular).toList());
    prefetched(loose, stage).accumulation(2).altering(OrderTest::shuffled).assertMatches();
    List<Unit> units = new ArrayList<>(TOY.units());
    units.set(4, units.get(4).irregular());
    List<Integer[]> paths =
        List.of(
            new Integer[] {0, 1, 2, 3, 5, 6, 7},
            new Integer[] {0, 1, 2, 3, 4, 4, 5, 6, 7},
            new Integer[] {4, 0, 1, 2, 3, 5, 6, 7, 4});
    prefetched(new Toy(units), stage)
        .altering((sample, at) -> sample.through(paths.get((at.getFirst() + at.getLast()) % 3)))
        .assertMatches();
  }

  @Test
  void atStage3OneRankSkippingOrRepeatingALayerFailsNamingIt() {
    assertThatThrownBy(
            () ->
                prefetched(TOY, 3)
                    .altering(
                        (sample, at) ->
                            at.getLast() == 1 ? sample.through(0, 1, 3, 4, 5, 6, 7) : sample)
                    .loop())
        .hasMessageContainingAll("out of step", "gather of u2", "gather of u3");
    assertThatThrownBy(
            () ->
                prefetched(TOY, 3)
                    .altering(
                        (sample, at) ->
                            at.getLast() == 1 ? sample.through(0, 1, 2, 2, 3, 4, 5, 6, 7) : sample)
                    .loop())
        .hasMessageContaining("u2");
  }

  /** Like NCCL, it moves the bytes of collectives without comparing their names. */
  private record Trusting(Communicator inner) implements Communicator {
    @Override
    public Group group() {
      return inner.group();
    }

    @Override
    public Communicator split(int partSize, int partStride, int budget) {
      return new Trusting(inner.split(partSize, partStride, budget));
    }

    @Override
    public void perform(Collective collective, long stream) {
      inner.perform(new Collective(inner, "any", collective.transfers()), stream);
    }

    @Override
    public void abort(Throwable cause) {
      inner.abort(cause);
    }

    @Override
    public void close() {
      inner.close();
    }
  }

  @Test
  void layersOfEqualSizeAreNeverSwappedEvenWhereTheLibraryCannotTell() {
    Trial trial =
        prefetched(TOY, 3)
            .location(
                location -> new RankLocation(new CpuDevice(1), new Trusting(location.world()), 3))
            .altering(
                (sample, at) ->
                    at.getLast() == 1 ? sample.through(0, 1, 3, 2, 4, 5, 6, 7) : sample);
    List<Throwable> failures =
        trial.onLocations(
            location ->
                catchThrowable(
                    () -> {
                      try (Engine engine = trial.open(location, new MemoryArena())) {
                        trial.step(engine, 0, location.world().rank()).loss();
                      }
                    }));
    assertThat(failures)
        .allSatisfy(
            failure ->
                assertThat(failure)
                    .hasMessageContainingAll("rank 0 has gather of u2", "rank 1 has gather of u3"));
  }

  @Test
  void atStage3ARankThatTakesNoLeasesFailsAtOnceNamingTheUnit() {
    assertThatThrownBy(
            () ->
                prefetched(TOY, 3)
                    .data(
                        (step, rank) ->
                            step == 1 && rank == 1 ? List.of() : List.of(TOY.sample(rank)))
                    .loop())
        .hasMessageContainingAll("out of step", "gather of u0");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2})
  void oneRankMayEvaluateAloneOnceAllHaveSynchronized(int stage) {
    Trial trial = prefetched(TOY, stage);
    trial
        .onEngines(
            (engine, rank) -> {
              List<StepResult> steps = new ArrayList<>();
              for (int step = 0; step < 4; step++) {
                steps.add(trial.step(engine, step, rank));
                engine.synchronize();
                TOY.units().stream()
                    .filter(_ -> rank == 0)
                    .forEach(unit -> engine.forward(unit).close());
              }
              engine.readWeights(TOY.parameters().getFirst(), (_, _) -> {});
              return History.of(engine, TOY, steps);
            })
        .getFirst()
        .assertMatches(trial.reference(), 2e-5);
  }

  @Test
  void aPrefetchedUnitMayBeSkippedEvenTheLast() {
    List<Integer[]> paths =
        List.of(
            new Integer[] {0, 1, 2, 3, 4, 5, 6, 7},
            new Integer[] {0, 1, 2, 3, 4, 5, 6},
            new Integer[] {1, 2, 4, 7},
            new Integer[] {0, 3, 6, 7});
    prefetched(TOY, 3)
        .steps(8)
        .altering((sample, at) -> sample.through(paths.get(at.getFirst() % 4)))
        .assertMatches();
  }

  @EveryStage
  void evaluationBetweenStepsSeesNewWeightsAndChangesNothing(int stage) {
    Trial trial = prefetched(TOY, stage).steps(5);
    History undisturbed = trial.program();
    assertThat(
            trial.program(
                (engine, step) -> {
                  for (Unit unit : TOY.units().subList(0, 2 * step)) {
                    Parameter weight = unit.parameters().getFirst();
                    float[] leased;
                    try (Lease lease = engine.forward(unit)) {
                      leased = Toy.values(lease.weights(weight));
                    }
                    if (step == 3) {
                      engine.readWeights(
                          weight,
                          (first, values) -> assertThat(values[0]).isEqualTo(leased[(int) first]));
                    }
                  }
                }))
        .isEqualTo(undisturbed);
  }

  @Test
  void theLiveLimitBoundsTheDepthAndSaysWhatItWasRaisedTo() {
    long[] sizes = new long[16];
    Arrays.fill(sizes, 192);
    BiFunction<Long, Long, List<String>> notes =
        (live, prefetch) ->
            new Trial(Toy.chain(sizes), 3, 2)
                .buckets(new BucketPolicy(0, 0, 0, 0, live))
                .componentFactory(
                    TestSchedules.of(
                        new PrefetchSettings(
                            true,
                            prefetch,
                            Graphs.OFF,
                            SmBudget.UNLIMITED,
                            false,
                            false,
                            PrefetchSettings.CommsLog.OFF)))
                .onEngines((engine, _) -> engine.diagnostics().notes())
                .getFirst();
    assertThat(notes.apply(10_000L, 3 * 256L))
        .contains("Prefetch depth: 3 unit(s)")
        .noneMatch(note -> note.contains("raised"));
    assertThat(notes.apply(3 * 256L, 10_000L))
        .contains("Prefetch depth: 2 unit(s)")
        .noneMatch(note -> note.contains("raised"));
    assertThat(notes.apply(10L, 10L))
        .contains("Prefetch depth: 1 unit(s)")
        .anyMatch(note -> note.contains("raised from 10 to 512"));
  }
}
