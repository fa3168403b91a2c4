package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.Site;
import io.zero4j.runtime.memory.Footprint;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.checkpoint.Checkpoints;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.seam.Groups;
import io.zero4j.sharding.seam.Seams;
import io.zero4j.sharding.seam.Wiring;
import io.zero4j.sharding.settings.ShardingSettings;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.store.Store;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * One rank's share of sharded training. A model borrows each {@link Unit} for forward and for
 * backward, and knows nothing of ranks:
 *
 * {@snippet :
 * for (Layer layer : layers.reversed()) {
 *   try (Lease lease = engine.backward(layer.unit())) {
 *     layer.backward(lease);
 *   }
 * }
 * engine.endMicroBatch(rows, lossSum);
 * engine.step();
 * }
 *
 * <p>Backward writes the gradient of {@link #lossScale} times the <em>sum</em> of the micro-batch's
 * losses; the update uses the mean over all micro-batches and ranks.
 *
 * <p>An engine belongs to the thread that made it. Every rank makes the same calls in the same
 * order, but within a step they may lease different units below stage 3, and {@link Unit#irregular}
 * ones at stage 3. Ranks that are out of step fail, and no update is made.
 */
public final class Engine implements AutoCloseable {
  private final Site site;
  private final Wiring wiring;
  private final Schedule schedule;
  private final Exchange exchange;
  private final Store store;
  private final StepControl control;

  private final Stepper stepper;
  private final StateIo state;
  private final HostLoop hostLoop;
  private final Checkpoints checkpoints;
  private final Closer resources;
  private final CallersStreams callersStreams;
  private boolean closed;

  private Engine(
      Site site,
      List<Unit> units,
      ShardingSettings settings,
      Seams seams,
      MemoryArena arena,
      double expectedWeight,
      Closer resources) {
    this.site = site;
    this.resources = resources;
    Fingerprint.check(site, settings, units, seams);
    Layout layout =
        Layout.of(units, settings, seams.shardGroupSize(site.world().size()), seams.movesWeights());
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

    Accounts accounts = new Accounts(schedule, site.ranksPerNode());
    wiring = new Wiring(site, settings, layout, arena, accounts, gather, reduce);
    exchange = seams.exchange(wiring);
    store = seams.store(wiring);
    used.add(store::close);
    List<BucketMemory> memory =
        BucketMemory.reserve(wiring, store, exchange, schedule.lookahead().depth());
    Directory directory = new Directory(memory);
    control = new StepControl(wiring, expectedWeight);
    WeightIo io = new WeightIo(wiring);
    WeightFlow weights =
        new WeightFlow(
            wiring,
            accounts,
            memory,
            store,
            exchange,
            schedule.lookahead(),
            control.updateInputs());
    GradientFlow gradients = new GradientFlow(wiring, memory, exchange, weights, control);
    stepper =
        new Stepper(
            schedule,
            accounts,
            directory,
            weights,
            gradients,
            control,
            exchange,
            settings.accumulation());
    state = new StateIo(directory, stepper, control, weights, io);
    hostLoop = new HostLoop(schedule, stepper, gradients, control);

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

  /**
   * Makes an engine and its first weights. All ranks call this together.
   *
   * @param units in the order of forward
   * @param arena may hold the model's own reservations; the engine commits it and closes it
   * @param expectedWeight about how much a step weighs, over all ranks; see {@link
   *     MicroBatch#lossFactor}
   */
  @Internal
  public static Engine open(
      Site site,
      List<Unit> units,
      ShardingSettings settings,
      Seams seams,
      MemoryArena arena,
      double expectedWeight) {
    Closer resources = new Closer();
    resources.add(arena::close);
    try {
      return new Engine(site, units, settings, seams, arena, expectedWeight, resources);
    } catch (RuntimeException | Error failure) {
      try (resources) {
        throw failure;
      }
    }
  }

  /**
   * Borrows a unit's weights, and blocks until they are there. Forward leases alone make no
   * micro-batch, so they also serve evaluation.
   */
  public Lease forward(Unit unit) {
    return hostLoop.ready(stepper().forward(unit));
  }

  /**
   * Borrows a unit's weights and gradients, and blocks until they can be used. Finish with them
   * before closing it.
   */
  public Lease backward(Unit unit) {
    return hostLoop.ready(stepper().backward(unit));
  }

  /**
   * Borrows a unit's weights for work on a CUDA stream, without blocking. Work that is queued on
   * that stream while the lease is open sees them, and the engine waits for it.
   *
   * @param cudaStream a {@code cudaStream_t} of the primary context
   */
  public Lease forward(Unit unit, long cudaStream) {
    return callersStreams.lease(cudaStream, () -> stepper().forward(unit));
  }

  /**
   * Borrows a unit's weights and gradients for work on a CUDA stream; see {@link #forward(Unit,
   * long)}.
   */
  public Lease backward(Unit unit, long cudaStream) {
    return callersStreams.lease(cudaStream, () -> stepper().backward(unit));
  }

  /** What backward must multiply the loss by in the coming step: 1 unless training is in fp16. */
  public double lossScale() {
    requireOpen();
    return control.lossFactorOnHost();
  }

  /**
   * Ends a micro-batch. Its gradients add to those of the step's earlier ones. The config's number
   * of micro-batches in a step overlaps best, but any number gives the right result.
   *
   * @param weight how many rows or tokens its loss is the sum over; 0 for a rank that has run out
   *     of data, which at stage 3 must still take its leases
   * @param lossSum that sum, unscaled, for {@link StepResult#loss}; NaN if it is not known
   */
  public void endMicroBatch(double weight, double lossSum) {
    if (!Double.isFinite(weight) || weight < 0) {
      throw new BadInputException(
          "a micro-batch's weight counts its rows or tokens, so it cannot be " + weight);
    }
    stepper().endMicroBatch(lossSum, weight);
  }

  /**
   * Ends an optimizer step: fixes the norm, the clipping and whether to skip, without waiting for
   * them. A micro-batch that has not been ended counts with weight 1.
   */
  public StepResult step() {
    return stepper().step();
  }

  /**
   * Finishes the last step, whose update and gathers otherwise wait for the next leases, and checks
   * that the ranks are still in step. Below stage 3, one rank may then take forward leases alone,
   * as to evaluate. All ranks call this together, between steps.
   */
  public void synchronize() {
    List<String> collectives = stepper().catchUp();
    schedule.synchronize();
    control.awaitLast();
    Optional<String> difference = site.firstDifference(collectives);
    if (difference.isPresent()) {
      throw Collective.outOfStep(difference.get());
    }
  }

  /**
   * Gives every rank a parameter's present values: the fp32 masters, or for a frozen parameter its
   * weights in the training precision. All ranks call this together.
   */
  public void readWeights(Parameter parameter, WeightSink sink) {
    state().read(parameter, Quantity.WEIGHTS, sink);
  }

  /**
   * Replaces a parameter's values, masters included, and leaves its optimizer state. All ranks call
   * this together.
   */
  public void writeWeights(Parameter parameter, Initializer values) {
    state().write(parameter, Quantity.WEIGHTS, values);
  }

  /**
   * Saves all that training needs to go on, as a checkpoint that any number of ranks can load at
   * any stage. It returns once the state is copied; the files are written in the background, and
   * the folder appears when it is whole. All ranks call this together, between steps.
   *
   * @param folder new or empty, on a file system that all ranks share
   * @param own the caller's own state, such as its place in the data; rank 0's is kept
   */
  public void save(Path folder, Map<String, String> own) {
    checkpoints().save(folder, own, () -> {});
  }

  /**
   * Waits until the last checkpoint is on the disk, and throws if it could not be written. All
   * ranks call this together, between steps. Saving, loading and closing wait for it too.
   */
  public void awaitSave() {
    checkpoints().awaitSave();
  }

  /**
   * Goes on from a checkpoint. All ranks call this together, between steps.
   *
   * @return the caller's own state, as it was saved
   * @throws BadInputException on all ranks, with nothing changed, if it is damaged, of a newer
   *     format, or of another model or optimizer
   */
  public Map<String, String> load(Path folder) {
    return checkpoints().load(folder, _ -> {}).state();
  }

  /** As {@link #load}, but takes the weights alone, and leaves the optimizer and the step count. */
  public void loadWeights(Path folder) {
    checkpoints().loadWeights(folder);
  }

  @Internal
  public Checkpoints checkpoints() {
    requireOpen();
    return checkpoints;
  }

  @Internal
  public StateIo state() {
    requireOpen();
    return state;
  }

  @Internal
  public HostLoop hostLoop() {
    requireOpen();
    return hostLoop;
  }

  /** Runs one step of a program, without waiting for it. */
  @Internal
  public StepResult train(Program program) {
    return stepper().train(program);
  }

  /** For ops outside a step, such as copying the next batch ahead. */
  @Internal
  public Lanes lanes() {
    return wiring.lanes();
  }

  @Internal
  public Footprint footprint() {
    return wiring.arena().footprint();
  }

  /** What the latest step sent. */
  @Internal
  public Traffic traffic() {
    return stepper.trafficOfStep();
  }

  /** What the engine decided at the start, in sentences for people. */
  @Internal
  public List<String> notes() {
    return Stream.of(
            List.of(wiring.layout().note()), schedule.notes(), store.notes(), exchange.notes())
        .flatMap(List::stream)
        .toList();
  }

  /** Waits for all work, and returns figures for a run's summary: JSON values by name. */
  @Internal
  public Map<String, Object> report() {
    requireOpen();
    schedule.synchronize();
    Map<String, Object> report = new LinkedHashMap<>(schedule.report());
    report.put("skipped_steps", control.skippedSteps());
    return report;
  }

  /** All ranks' latest steps as JSON for Perfetto, if tracing is on. All call this together. */
  @Internal
  public String trace() {
    requireOpen();
    schedule.synchronize();
    return site.share(String.join(",\n", schedule.traceEvents())).stream()
        .filter(events -> !events.isEmpty())
        .collect(Collectors.joining(",\n", "{\"traceEvents\": [\n", "\n]}\n"));
  }

  /** The captured step in Graphviz's language, if there is one and the device can print it. */
  @Internal
  public Optional<String> describeGraph() {
    return schedule.describeGraph();
  }

  private Stepper stepper() {
    requireOpen();
    stepper.requireIntact();
    return stepper;
  }

  private void requireOpen() {
    if (closed) {
      throw new BadInputException("the engine is closed: read its weights before closing it");
    }
  }

  /** Waits for the work in flight, throws if it failed, and frees everything either way. */
  @Override
  public void close() {
    if (!closed) {
      closed = true;
      stepper.revokeLeases();
      try (resources) {
        control.awaitLast();
      }
    }
  }
}
