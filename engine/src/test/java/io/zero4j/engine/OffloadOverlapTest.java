package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.HostTask;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.settings.ShardingSettings;
import io.zero4j.sharding.store.Store;
import io.zero4j.sharding.testing.History;
import io.zero4j.sharding.testing.PlainComponents;
import io.zero4j.sharding.testing.Trial;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The lanes of the pipeline run apart, and no result depends on which of them is slow. */
class OffloadOverlapTest {
  @TempDir Path folder;

  @ParameterizedTest
  @EnumSource(names = {"DISK_WRITE", "DISK_READ", "HOST", "COPY_IN", "COPY_OUT"})
  void aSlowLaneChangesNoBit(Lane lane) {
    Trial trial = Offloaded.plain(3, 1).steps(3);
    History expected = trial.program();
    assertThat(hindered(trial, lane, () -> LockSupport.parkNanos(500_000)).program())
        .isEqualTo(expected);
  }

  @Test
  void forwardStartsBeforeTheUpdateIsWrittenBack() {
    AtomicBoolean held = new AtomicBoolean();
    CompletableFuture<Boolean> leased = new CompletableFuture<>();
    Runnable gate =
        () -> {
          if (held.get()) {
            leased.completeOnTimeout(false, 20, TimeUnit.SECONDS).join();
          }
        };
    Trial trial = hindered(Offloaded.plain(3, 1), Lane.DISK_WRITE, gate);
    trial.onEngines(
        (engine, rank) -> {
          trial.step(engine, 0, rank);
          engine.diagnostics().report();
          held.set(true);
          engine.forward(trial.toy().units().getFirst()).close();
          return leased.complete(true);
        });
    assertThat(leased).isCompletedWithValue(true);
  }

  /** Puts all state on disk, and runs {@code obstacle} before each of the store's ops on a lane. */
  private Trial hindered(Trial trial, Lane lane, Runnable obstacle) {
    Function<ShardingSettings, ComponentFactory> plain =
        Offloaded.componentFactory(
            trial,
            1,
            "device: \"nvme\", host_share: 0.5",
            "device: \"nvme\", max_in_cpu: 0",
            folder);
    return trial.componentFactory(
        plain.andThen(
            componentFactory -> new HinderedComponents(componentFactory, lane, obstacle)));
  }

  private static final class HinderedComponents extends PlainComponents {
    private final ComponentFactory componentFactory;
    private final Lane lane;
    private final Runnable obstacle;

    HinderedComponents(ComponentFactory componentFactory, Lane lane, Runnable obstacle) {
      this.componentFactory = componentFactory;
      this.lane = lane;
      this.obstacle = obstacle;
    }

    @Override
    public Layout.Cut cut(int ranks) {
      return componentFactory.cut(ranks);
    }

    @Override
    public Schedule schedule(RankLocation location, Layout layout, MemoryArena arena) {
      return componentFactory.schedule(location, layout, arena);
    }

    @Override
    public Store store(Wiring real) {
      Lanes lanes = new HinderedLanes(real.lanes(), lane, obstacle);
      return componentFactory.store(
          new Wiring(
              real.location(),
              real.settings(),
              real.layout(),
              real.arena(),
              lanes,
              real.gather(),
              real.reduce()));
    }
  }

  private record HinderedLanes(Lanes lanes, Lane slow, Runnable obstacle) implements Lanes {
    @Override
    public void issue(Lane lane, Op op) {
      if (lane == slow) {
        lanes.issue(lane, new Before(op, obstacle));
      }
      lanes.issue(lane, op);
    }

    @Override
    public void awaitOnHost(Buffer buffer) {
      lanes.awaitOnHost(buffer);
    }
  }

  /** Starts when the op could. */
  private record Before(Op op, Runnable obstacle) implements HostTask {
    @Override
    public void declare(Accesses accesses) {
      op.declare(accesses);
    }

    @Override
    public void run() {
      obstacle.run();
    }
  }
}
