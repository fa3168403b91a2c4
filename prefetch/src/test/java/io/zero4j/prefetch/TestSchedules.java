package io.zero4j.prefetch;

import io.zero4j.prefetch.PrefetchSettings.CommsLog;
import io.zero4j.prefetch.PrefetchSettings.Graphs;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.ShardingSettings;
import io.zero4j.sharding.testing.PlainComponents;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.List;
import java.util.Set;
import java.util.function.Function;

/** Settings and components for the tests. */
final class TestSchedules {
  private TestSchedules() {}

  static PrefetchSettings overlapped(Graphs graphs) {
    return budgeted(graphs, SmBudget.UNLIMITED);
  }

  static PrefetchSettings budgeted(Graphs graphs, SmBudget budget) {
    return new PrefetchSettings(true, Long.MAX_VALUE, graphs, budget, false, false, CommsLog.OFF);
  }

  static Function<ShardingSettings, ComponentFactory> of(PrefetchSettings settings) {
    return sharding ->
        new PlainComponents() {
          @Override
          public Schedule schedule(RankLocation location, Layout layout, MemoryArena arena) {
            return new StreamSchedule(location, layout, arena, sharding, settings, Set.of());
          }
        };
  }

  /**
   * A trial in which everything that a replay must pick up changes from step to step, and step 4
   * overflows.
   */
  static Trial changing(int stage, int ranks, int accumulation) {
    return new Trial(Toy.tied(), stage, ranks)
        .steps(7)
        .accumulation(accumulation)
        .clipNorm(0.05)
        .precision(Trial.mixed(DataType.FP16, new LossScaling(64, 1, 1, false, 1)))
        .optimizer(
            new Adam(0.9, 0.95, 1e-8, true, true),
            new LearningRateSchedule.Warmup(0.001, 0.01, new LearningRateSchedule.Ramp(4, true)),
            0.1)
        .altering(
            (sample, at) ->
                at.equals(List.of(3, 0)) ? new Toy.Sample(Double.NaN, 1, sample.path()) : sample);
  }
}
