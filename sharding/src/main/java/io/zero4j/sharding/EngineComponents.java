package io.zero4j.sharding;

import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.checkpoint.Checkpoints;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.component.ShardGroups;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.settings.ShardingSettings;
import java.util.ArrayList;
import java.util.List;

/** Builds what an {@link Engine} consists of, takes its memory and makes its first weights. */
final class EngineComponents {
  final Wiring wiring;
  final Schedule schedule;
  final List<Submesh> submeshes = new ArrayList<>();
  final MeshGroups mesh;
  final StepControl control;
  final TrafficCounter trafficCounter;
  final Leases leases;
  final Stepper stepper;
  final ProgramRunner programs;
  final StateIo state;
  final HostLoop hostLoop;
  final Checkpoints checkpoints;
  final CallersStreams callersStreams;

  /** Whatever must be freed goes to {@code resources} as it is made, also if a later part fails. */
  EngineComponents(
      RankLocation location,
      List<Unit> units,
      ShardingSettings settings,
      ComponentFactory componentFactory,
      MemoryArena arena,
      double expectedWeight,
      Closer resources) {
    JobFingerprint.check(location, settings, units, componentFactory);
    int ranks = location.world().size();
    List<Layout> layouts = Layout.of(units, settings, componentFactory.cut(ranks));

    // Graphs and running ops use the communicators and the stores, so those close after the
    // schedule.
    Closer used = new Closer();
    schedule = componentFactory.schedule(location, layouts.getFirst(), arena);
    resources.add(used::close);
    resources.add(schedule::close);
    trafficCounter = new TrafficCounter(schedule, location.ranksPerNode());
    List<Wiring> wirings = new ArrayList<>();
    for (Layout layout : layouts) {
      ShardGroups gather = ShardGroups.of(schedule.communicator(Lane.GATHER), layout);
      used.add(gather::close);
      ShardGroups reduce = ShardGroups.of(schedule.communicator(Lane.REDUCE), layout);
      used.add(reduce::close);
      wirings.add(new Wiring(location, settings, layout, arena, trafficCounter, gather, reduce));
    }
    wiring = wirings.getFirst();
    mesh = new MeshGroups(location, componentFactory.mesh(ranks), used);
    callersStreams = new CallersStreams(location.device(), schedule);
    resources.add(callersStreams::close);

    control = new StepControl(wirings, expectedWeight);
    for (Wiring each : wirings) {
      submeshes.add(
          new Submesh(
              each,
              componentFactory,
              schedule.lookahead(each.layout()),
              trafficCounter,
              control,
              used));
    }
    BucketIndex bucketIndex = new BucketIndex(units, submeshes);
    leases = new Leases(schedule, bucketIndex);
    int accumulation = settings.accumulation();
    stepper = new Stepper(schedule, trafficCounter, leases, submeshes, control, accumulation);
    programs =
        new ProgramRunner(
            schedule, trafficCounter, leases, stepper, submeshes, mesh, control, accumulation);
    state = new StateIo(bucketIndex, leases, control, submeshes);
    hostLoop = new HostLoop(schedule, stepper);

    checkpoints =
        new Checkpoints(
            new EngineState(wiring, schedule, submeshes, stepper, control), componentFactory);
    resources.add(checkpoints::close);

    submeshes.forEach(each -> each.store.open());
    arena.commit(location.device());
    schedule.start();
    control.start();
    submeshes.forEach(Submesh::initialize);
    schedule.synchronize();
    trafficCounter.takeTraffic();
  }
}
