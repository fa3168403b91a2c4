package io.zero4j.prefetch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.prefetch.PrefetchSettings.Graphs;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.testing.EveryStage;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** A replayed step equals one that is issued op by op. */
class GraphsTest {
  private final List<String> calls = new CopyOnWriteArrayList<>();

  private Trial watched(Trial trial) {
    return trial
        .componentFactory(TestSchedules.of(TestSchedules.overlapped(Graphs.ON)))
        .location(
            location ->
                location.world().rank() == 0
                    ? Meddler.around(location, List::of, calls)
                    : location);
  }

  @EveryStage
  void replayFollowsRateScaleInputAndOverflow(int stage) {
    for (int accumulation : new int[] {1, 4}) {
      calls.clear();
      History plain = TestSchedules.changing(stage, 2, accumulation).loop();
      assertThat(plain.norms().get(3)).isNaN();
      assertThat(watched(TestSchedules.changing(stage, 2, accumulation)).program())
          .isEqualTo(plain);
      assertThat(Collections.frequency(calls, "capture")).isEqualTo(Math.min(accumulation, 3));
      assertThat(Collections.frequency(calls, "replay")).isEqualTo(6 * accumulation);
    }
  }

  @Test
  void aSteadyStepIsOneLaunchWithNoAllocationAndOneWaitAtItsEnd() {
    Toy toy = Toy.tied();
    Trial trial = watched(new Trial(toy, 3, 2));
    trial.onLocations(
        location -> {
          MemoryArena arena = new MemoryArena();
          Program program = toy.program(arena, toy::sample);
          try (Engine engine = trial.open(location, arena)) {
            for (int step = 0; step < 4; step++) {
              calls.removeIf(_ -> location.world().rank() == 0);
              engine.train(program).loss();
            }
            if (location.world().rank() == 0) {
              assertThat(calls)
                  .filteredOn(call -> !call.equals("Timestamp"))
                  .containsExactly("Copy", "Copy", "Copy", "replay", "PublishOutcome", "host wait");
            }
            return engine.diagnostics().traffic();
          }
        });
  }

  @Test
  void aLoneRankQueuesItsFirstUpdateBeforeItWaits() {
    watched(new Trial(Toy.tied(), 3, 1)).steps(4).program();
    assertThat(String.join(", ", calls))
        .containsPattern("replay, PublishOutcome(, Update)+, host wait");
  }

  @Test
  void opsLaunchedAsideHaveAStreamOfTheirOwnOnlyOnALoneRank() {
    assertThat(streamsOfOpsAside(1)).containsOnly("aside");
    assertThat(streamsOfOpsAside(2)).containsOnly("compute");
  }

  private List<String> streamsOfOpsAside(int ranks) {
    List<String> streams = new CopyOnWriteArrayList<>();
    Program program =
        new Program() {
          @Override
          public void load(int index, Lanes lanes) {}

          @Override
          public void run(MicroBatch batch) {
            batch.launchAside(new Meddler.Aside(() -> {}));
          }
        };
    Function<Command, List<Command>> note =
        command -> {
          if (command instanceof Command.Run run && run.op() instanceof Meddler.Aside) {
            streams.add(run.stream().name());
          }
          return List.of(command);
        };
    watched(new Trial(Toy.tied(), 3, ranks))
        .location(location -> Meddler.around(location, note))
        .onEngines(
            (engine, _) -> engine.train(program).skipped() && engine.train(program).skipped());
    return streams;
  }

  @EveryStage
  void aLoneRankUpdatesOnceWhateverComesBetweenItsSteps(int stage) {
    History plain = TestSchedules.changing(stage, 1, 1).loop();
    List<Unit> units = Toy.tied().units();
    for (int leased = 0; leased <= units.size(); leased++) {
      Trial trial = watched(TestSchedules.changing(stage, 1, 1));
      List<Unit> evaluated = trial.toy().units().subList(0, leased);
      assertThat(trial.program((engine, _) -> evaluated.forEach(u -> engine.forward(u).close())))
          .isEqualTo(plain);
    }
  }

  @Test
  void aLoneRankMayAccumulateOrHaveOneBucket() {
    assertThat(watched(TestSchedules.changing(3, 1, 4)).program())
        .isEqualTo(TestSchedules.changing(3, 1, 4).loop());
    Trial single = watched(new Trial(Toy.chain(100), 3, 1)).steps(5);
    single.program().assertMatches(single.reference(), 2e-5);
  }

  @Test
  void aLoneRankMayMixReplaysWithStepsOfItsOwnLoop() {
    Toy toy = Toy.tied();
    Trial trial =
        watched(new Trial(toy, 3, 1)).steps(8).data((step, _) -> List.of(toy.sample(step)));
    List<History> histories =
        trial.onLocations(
            location -> {
              MemoryArena arena = new MemoryArena();
              List<StepResult> results = new ArrayList<>();
              Program program = toy.program(arena, _ -> toy.sample(results.size()));
              try (Engine engine = trial.open(location, arena)) {
                for (int step = 0; step < 8; step++) {
                  results.add(step % 4 == 0 ? trial.step(engine, step, 0) : engine.train(program));
                }
                return History.of(engine, toy, results);
              }
            });
    histories.getFirst().assertMatches(trial.reference(), 2e-5);
    assertThat(calls).contains("replay");
  }

  @EveryStage
  void writingWeightsAfterCaptureReachesTheReplay(int stage) {
    writeWeightsAfterCapture(stage, 2, 3);
    writeWeightsAfterCapture(stage, 1, 0);
  }

  private void writeWeightsAfterCapture(int stage, int ranks, int unit) {
    Trial plain = TestSchedules.changing(stage, ranks, 1);
    Trial replayed = watched(TestSchedules.changing(stage, ranks, 1));
    Function<Trial, History> run =
        trial ->
            trial.program(
                (engine, step) -> {
                  if (step == 4) {
                    trial
                        .toy()
                        .units()
                        .get(unit)
                        .parameters()
                        .forEach(
                            parameter ->
                                engine.writeWeights(parameter, Initializer.constant(0.5f)));
                  }
                });
    assertThat(run.apply(replayed)).isEqualTo(run.apply(plain)).isNotEqualTo(plain.program());
  }

  @Test
  void anotherProgramIsCapturedAnewAndAddressesStay() {
    Toy whole = Toy.chain(100, 100, 100, 100, 100);
    Toy shorter = new Toy(whole.units(), List.of(0, 1, 4));
    Trial trial =
        watched(new Trial(whole, 3, 2))
            .steps(6)
            .data((step, rank) -> List.of((step < 3 ? whole : shorter).sample(2 * step + rank)));
    List<History> histories =
        trial.onLocations(
            location -> {
              MemoryArena arena = new MemoryArena();
              List<StepResult> results = new ArrayList<>();
              IntFunction<Toy.Sample> feed =
                  _ -> whole.sample(2 * results.size() + location.world().rank());
              List<Program> programs =
                  List.of(whole.program(arena, feed), shorter.program(arena, feed));
              try (Engine engine = trial.open(location, arena)) {
                long before = address(engine, whole.units().get(1));
                while (results.size() < 6) {
                  results.add(engine.train(programs.get(results.size() / 3)));
                }
                assertThat(address(engine, whole.units().get(1))).isEqualTo(before);
                return History.of(engine, whole, results);
              }
            });
    histories.getFirst().assertMatches(trial.reference(), 2e-5);
    assertThat(calls)
        .filteredOn(call -> call.equals("capture") || call.equals("graph closed"))
        .containsExactly("capture", "graph closed", "capture", "graph closed");
  }

  @Test
  void aReplayedMicroBatchCountsOnNothingThatEvaluationOrAnotherLeftInTheSlots() {
    List<Unit> units =
        IntStream.range(0, 6)
            .mapToObj(
                i -> {
                  Parameter weight = Parameter.of("w" + i, Initializer.constant(i), 128);
                  return Toy.unit("u" + i, i < 5 ? weight.frozen() : weight);
                })
            .toList();
    List<Float> strays = new CopyOnWriteArrayList<>();
    Program topOnly =
        new Program() {
          @Override
          public void load(int index, Lanes lanes) {}

          @Override
          public void run(MicroBatch batch) {
            for (Unit unit : units) {
              try (Lease lease = batch.forward(unit)) {
                Buffer weights = lease.weights(unit.parameters().getFirst());
                batch.launch(
                    new Toy.Work(
                        "look",
                        List.of(weights),
                        List.of(),
                        () -> strays.add(Toy.values(weights)[0] - units.indexOf(unit))));
              }
            }
            batch.backward(units.getLast()).close();
          }
        };
    watched(new Trial(new Toy(units), 3, 2).accumulation(4))
        .onEngines(
            (engine, rank) -> {
              for (int step = 0; step < 3; step++) {
                engine.train(topOnly);
                units.forEach(unit -> engine.forward(unit).close());
              }
              return rank;
            });
    assertThat(strays).hasSize(2 * 3 * 4 * 6).containsOnly(0f);
  }

  private static long address(Engine engine, Unit unit) {
    try (Lease lease = engine.forward(unit)) {
      return lease.weights(unit.parameters().getFirst()).address();
    }
  }

  @Test
  void aFailedCaptureIsRefusedWhenGraphsAreOnAndSurvivedWhenAuto() {
    Function<Graphs, Trial> failing =
        mode ->
            new Trial(Toy.tied(), 3, 1)
                .componentFactory(TestSchedules.of(TestSchedules.overlapped(mode)))
                .location(
                    location -> {
                      List<String> log = new ArrayList<>();
                      return Meddler.around(
                          new RankLocation(new CpuDevice(1), location.world(), 1),
                          command -> {
                            if (log.remove("capture")) {
                              throw new RunFailedException("no room for a graph");
                            }
                            return List.of(command);
                          },
                          log);
                    });
    assertThatThrownBy(() -> failing.apply(Graphs.ON).program())
        .hasMessageContainingAll("runtime.graphs", "no room for a graph");
    Trial auto = failing.apply(Graphs.AUTO);
    auto.program(
            (engine, _) ->
                assertThat(engine.diagnostics().report()).containsEntry("replayed", false))
        .assertMatches(auto.reference(), 2e-5);
  }
}
