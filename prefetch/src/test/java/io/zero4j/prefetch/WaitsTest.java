package io.zero4j.prefetch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.prefetch.PrefetchSettings.Graphs;
import io.zero4j.runtime.check.RaceChecker;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.dry.DryRunDevice;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Every wait that the schedule places is needed, and the race checker misses none that is taken
 * away.
 */
class WaitsTest {
  /**
   * Issues three steps, eager, captured and replayed, under the checker and without wait number
   * {@code dropped}.
   */
  private static List<String> waitsOfRun(int stage, int accumulation, int dropped) {
    Toy toy =
        new Toy(
            List.of(
                Toy.unit("u0", Toy.parameter("w0", 9)).withBackwardUses(2),
                Toy.unit("u1", Toy.parameter("w1", 9)),
                Toy.unit("u2", Toy.parameter("w2", 9)),
                Toy.unit("u3", Toy.parameter("w3", 9))),
            List.of(0, 1, 2, 3, 0));
    Trial trial =
        new Trial(toy, stage, 2)
            .accumulation(accumulation)
            .componentFactory(TestSchedules.of(TestSchedules.overlapped(Graphs.ON)));
    List<String> waits = new ArrayList<>();
    Map<Event, String> recorders = new HashMap<>();
    RankLocation dry = DryRunDevice.location(2, 2);
    RankLocation location =
        Meddler.around(
            new RankLocation(new RaceChecker(dry.device()), dry.world(), 2),
            command -> {
              if (command instanceof Command.Signal signal) {
                recorders.put(signal.event(), signal.stream().name());
              } else if (command instanceof Command.Await await) {
                waits.add(await.stream().name() + " for " + recorders.get(await.event()));
                return waits.size() == dropped ? List.of() : List.of(command);
              }
              return List.of(command);
            });
    MemoryArena arena = new MemoryArena();
    Program program = toy.program(arena, toy::sample);
    try (Engine engine = trial.open(location, arena)) {
      for (int step = 0; step < 3; step++) {
        engine.train(program);
      }
    }
    return waits;
  }

  @ParameterizedTest
  @CsvSource({"0, 1", "1, 1", "2, 3", "3, 1", "3, 3"})
  void removingAnyOneWaitIsARace(int stage, int accumulation) {
    List<String> waits = waitsOfRun(stage, accumulation, 0);
    assertThat(waits)
        .contains(
            "compute for gather",
            "compute for reduce",
            "compute for copy in",
            "gather for compute",
            "reduce for compute");
    for (int i = 1; i <= waits.size(); i++) {
      int dropped = i;
      assertThatThrownBy(
              () -> waitsOfRun(stage, accumulation, dropped),
              "without wait %d, of %s",
              i,
              waits.get(i - 1))
          .hasMessageContaining("race");
    }
  }
}
