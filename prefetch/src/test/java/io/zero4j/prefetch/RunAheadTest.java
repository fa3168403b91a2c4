package io.zero4j.prefetch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.prefetch.PrefetchSettings.Graphs;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.HostTask;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.control.IssuedStep;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The host issues a step while the one before runs, and nothing else changes. */
class RunAheadTest {
  private final Toy toy = Toy.tied();

  /** Holds up its stream until it is opened. */
  private record Gate(CompletableFuture<Boolean> opened) implements HostTask {
    @Override
    public void declare(Accesses accesses) {}

    @Override
    public void run() {
      opened.orTimeout(60, TimeUnit.SECONDS).join();
    }
  }

  private Trial trial(Graphs graphs, int ranks, LossScaling scaling) {
    return new Trial(toy, 3, ranks)
        .componentFactory(TestSchedules.of(TestSchedules.overlapped(graphs)))
        .precision(Trial.mixed(DataType.FP16, scaling))
        .optimizer(new Adam(0.9, 0.95, 1e-8, true, true), update -> 0.001 * update, 0.1);
  }

  private Toy.Sample sample(boolean overflows) {
    return overflows ? new Toy.Sample(Double.NaN, 1, toy.sample(0).path()) : toy.sample(0);
  }

  /** Issues the steps, and reads none. */
  private List<IssuedStep> issue(
      Engine engine, Program program, List<IssuedStep> steps, int count) {
    IntStream.range(0, count).forEach(_ -> steps.add(engine.train(program)));
    return steps;
  }

  @ParameterizedTest
  @EnumSource(names = {"ON", "OFF"})
  void twoStepsAreIssuedWhileTheDeviceStandsStill(Graphs graphs) {
    Trial trial = trial(graphs, 2, LossScaling.fixed(64));
    trial.onLocations(
        location -> {
          MemoryArena arena = new MemoryArena();
          Program program = toy.program(arena, toy::sample);
          try (Engine engine = trial.open(location, arena)) {
            List<IssuedStep> steps = issue(engine, program, new ArrayList<>(), 2);
            engine.synchronize();
            Gate gate = new Gate(new CompletableFuture<>());
            engine.lanes().issue(Lane.COMPUTE, gate);
            issue(engine, program, steps, 2);
            long openedNanos = System.nanoTime();
            assertThat(gate.opened.complete(true)).as("the gate was still shut").isTrue();

            assertThat(steps.get(3).loss()).isFinite();
            assertThat(
                    List.of(
                        steps.get(1).endNanos(),
                        openedNanos,
                        steps.get(2).endNanos(),
                        steps.get(3).endNanos()))
                .isSorted();
            return true;
          }
        });
  }

  @ParameterizedTest
  @EnumSource(names = {"ON", "OFF"})
  void skippedStepsHoldTheScheduleBackThoughTheHostHasNotHeardOfThem(Graphs graphs) {
    IntPredicate overflows = Set.of(0, 3, 4, 6)::contains;
    Trial trial =
        trial(graphs, 1, LossScaling.fixed(64))
            .steps(8)
            .data((step, _) -> List.of(sample(overflows.test(step))));
    assertThat(trial.program()).isEqualTo(trial.loop());

    trial.onLocations(
        location -> {
          MemoryArena arena = new MemoryArena();
          List<IssuedStep> steps = new ArrayList<>();
          Program program = toy.program(arena, _ -> sample(overflows.test(steps.size())));
          try (Engine engine = trial.open(location, arena)) {
            return assertThat(issue(engine, program, steps, 8))
                .extracting(step -> Math.round(1000 * step.learningRate()))
                .containsExactly(1L, 1L, 2L, 3L, 3L, 3L, 4L, 4L);
          }
        });
  }

  @Test
  void aFailureNamesItsOwnStepAndEndsThoseIssuedAfterIt() {
    Trial trial = trial(Graphs.ON, 1, new LossScaling(4, 10, 1, false, 1));
    trial.onLocations(
        location -> {
          MemoryArena arena = new MemoryArena();
          List<IssuedStep> steps = new ArrayList<>();
          Program program = toy.program(arena, _ -> sample(steps.size() < 3));
          Engine engine = trial.open(location, arena);
          issue(engine, program, steps, 4);

          assertThatThrownBy(steps.get(3)::loss).hasMessageContainingAll("step 3", "lowest");
          assertThat(steps.get(1).skipped()).isTrue();
          assertThatThrownBy(() -> engine.train(program)).hasMessageContaining("step 3");
          return assertThatThrownBy(engine::close).hasMessageContaining("step 3");
        });
  }
}
