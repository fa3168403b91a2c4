package io.zero4j.sharding;

import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.Site;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.checkpoint.Checkpoints;
import io.zero4j.sharding.constraint.ConstrainingStore;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.muon.Orthogonalizer;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.seam.Groups;
import io.zero4j.sharding.seam.Seams;
import io.zero4j.sharding.seam.Wiring;
import io.zero4j.sharding.settings.ShardingSettings;
import io.zero4j.sharding.store.Store;
import java.util.List;
import java.util.Optional;

/** Builds what an {@link Engine} consists of, takes its memory and makes its first weights. */
final class Parts {
  final Wiring wiring;
  final Schedule schedule;
  final Exchange exchange;
  final Store store;
  final StepControl control;
  final Accounts accounts;
  final WeightFlow weights;
  final Leases leases;
  final Stepper stepper;
  final ProgramRunner programs;
  final StateIo state;
  final HostLoop hostLoop;
  final Checkpoints checkpoints;
  final CallersStreams callersStreams;

  /** Whatever must be freed goes to {@code resources} as it is made, also if a later part fails. */
  Parts(
      Site site,
      List<Unit> units,
      ShardingSettings settings,
      Seams seams,
      MemoryArena arena,
      double expectedWeight,
      Closer resources) {
    Fingerprint.check(site, settings, units, seams);
    Layout layout = Layout.of(units, settings, seams.cut(site.world().size()));
    // Graphs and running ops use the communicators and the store, so those close after the
    // schedule.
    Closer used = new Closer();
    schedule = seams.schedule(site, layout, arena);
    resources.add(used::close);
    resources.add(schedule::close);
    Groups gather = Groups.of(schedule.communicator(Lane.GATHER), layout.shards());
    used.add(gather::close);
    Groups reduce = Groups.of(schedule.communicator(Lane.REDUCE), layout.shards());
    used.add(reduce::close);
    callersStreams = new CallersStreams(site.device(), schedule);
    resources.add(callersStreams::close);

    accounts = new Accounts(schedule, site.ranksPerNode());
    wiring = new Wiring(site, settings, layout, arena, accounts, gather, reduce);
    exchange = seams.exchange(wiring);
    store = ConstrainingStore.around(seams.store(wiring), wiring);
    used.add(store::close);
    List<BucketMemory> memory =
        BucketMemory.reserve(wiring, store, exchange, schedule.lookahead().depth());
    Directory directory = new Directory(memory);
    control = new StepControl(wiring, expectedWeight);
    WeightIo io = new WeightIo(wiring);
    weights =
        new WeightFlow(
            wiring,
            accounts,
            memory,
            store,
            exchange,
            schedule.lookahead(),
            control.updateInputs());
    GradientFlow gradients = new GradientFlow(wiring, memory, exchange, weights, control);
    leases = new Leases(schedule, directory, weights, gradients);
    int accumulation = settings.accumulation();
    Optional<Orthogonalizer> muon =
        Orthogonalizer.of(wiring, control.updateInputs(), trained(memory));
    stepper =
        new Stepper(
            schedule, accounts, leases, weights, gradients, control, exchange, muon, accumulation);
    programs =
        new ProgramRunner(
            schedule, accounts, leases, stepper, weights, control, exchange, accumulation);
    state = new StateIo(directory, leases, control, weights, io);
    hostLoop = new HostLoop(schedule, stepper);

    var live = new EngineState(wiring, schedule, memory, exchange, stepper, control, weights);
    checkpoints = new Checkpoints(live, seams);
    resources.add(checkpoints::close);
    store.open();
    arena.commit(site.device());
    schedule.start();
    control.start();
    memory.forEach(state::initialize);
    schedule.synchronize();
    accounts.takeTraffic();
  }

  private static List<Orthogonalizer.Holding> trained(List<BucketMemory> memory) {
    return memory.stream()
        .flatMap(bucket -> bucket.gradients().stream())
        .map(each -> new Orthogonalizer.Holding(each.segment(), each.shard()))
        .toList();
  }
}
