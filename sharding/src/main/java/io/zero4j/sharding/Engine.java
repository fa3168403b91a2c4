package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.checkpoint.Checkpoints;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.control.IssuedStep;
import io.zero4j.sharding.mesh.Mesh;
import io.zero4j.sharding.mesh.MeshAxis;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.settings.ShardingSettings;
import io.zero4j.sharding.store.Quantity;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.slf4j.LoggerFactory;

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
 *
 * <p>A wrong call throws {@link BadInputException}, as does any call after {@link #close}. A
 * failure of the device, a disk or another rank throws {@link io.zero4j.runtime.RunFailedException}
 * from the next call that waits, and no wait for a rank or a disk outlasts {@code
 * runtime.timeout_seconds}. {@code io.zero4j.engine.Zero.engine} makes an engine.
 */
public final class Engine implements AutoCloseable {
  private final EngineComponents components;
  private final Closer resources;
  private boolean closed;

  private Engine(EngineComponents components, Closer resources) {
    this.components = components;
    this.resources = resources;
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
      RankLocation location,
      List<Unit> units,
      ShardingSettings settings,
      ComponentFactory componentFactory,
      MemoryArena arena,
      double expectedWeight) {
    Closer resources = new Closer();
    resources.add(arena::close);
    try {
      Engine engine =
          new Engine(
              new EngineComponents(
                  location, units, settings, componentFactory, arena, expectedWeight, resources),
              resources);
      if (location.world().rank() == 0 && location.device().kind() != Device.Kind.DRY_RUN) {
        engine.diagnostics().warnings().forEach(LoggerFactory.getLogger(Engine.class)::warn);
      }
      return engine;
    } catch (RuntimeException | Error failure) {
      try (resources) {
        throw failure;
      }
    }
  }

  /**
   * Borrows a unit's weights, and blocks until they are there. Forward leases alone make no
   * micro-batch, so they also serve evaluation.
   *
   * @throws BadInputException if the unit is not this engine's, or at stage 3 if it takes turns in
   *     a slot with one that is still leased
   */
  public Lease forward(Unit unit) {
    return components.hostLoop.ready(leases().forward(unit));
  }

  /**
   * Borrows a unit's weights and gradients, and blocks until they can be used. Finish with them
   * before closing it.
   *
   * @throws BadInputException as {@link #forward(Unit)} does, or if the unit has had all its {@link
   *     Unit#backwardUses} in this micro-batch
   */
  public Lease backward(Unit unit) {
    return components.hostLoop.ready(stepper().backward(unit, true));
  }

  /**
   * Borrows a unit's weights for work on a CUDA stream, without blocking. Work that is queued on
   * that stream while the lease is open sees them, and the engine waits for it.
   *
   * @param cudaStream a {@code cudaStream_t} of the primary context
   */
  public Lease forward(Unit unit, long cudaStream) {
    return components.callersStreams.lease(cudaStream, () -> leases().forward(unit));
  }

  /**
   * Borrows a unit's weights and gradients for work on a CUDA stream; see {@link #forward(Unit,
   * long)}.
   */
  public Lease backward(Unit unit, long cudaStream) {
    return components.callersStreams.lease(cudaStream, () -> stepper().backward(unit, true));
  }

  /** What backward must multiply the loss by in the coming step: 1 unless training is in fp16. */
  public double lossScale() {
    requireOpen();
    return components.control.lossFactorOnHost();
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
   *
   * @throws BadInputException if a lease is open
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
    stepper().requireBetweenSteps("synchronize");
    components.submeshes.forEach(each -> each.weights.catchUp());
    List<String> collectives = components.trafficCounter.takeOrder();
    components.schedule.synchronize();
    components.control.awaitLast();
    Optional<String> difference = components.wiring.location().firstDifference(collectives);
    if (difference.isPresent()) {
      throw Collective.outOfStep(difference.get());
    }
  }

  /**
   * Gives every rank a parameter's present values: the fp32 masters, or for a frozen parameter its
   * weights in the training precision. All ranks call this together, with no lease open.
   */
  public void readWeights(Parameter parameter, WeightSink sink) {
    state().read(parameter, Quantity.WEIGHTS, sink);
  }

  /**
   * Replaces a parameter's values, masters included, and leaves its optimizer state. All ranks call
   * this together, with no lease open. Each asks {@code values} only for the range that it holds.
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
   * @throws BadInputException on all ranks, if the folder holds anything or the ranks name
   *     different ones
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

  /** Saving and loading, with attached files and a hook for when a checkpoint is whole. */
  @Internal
  public Checkpoints checkpoints() {
    requireOpen();
    return components.checkpoints;
  }

  /** Reading and writing, of the optimizer's moments too. */
  @Internal
  public StateIo state() {
    requireOpen();
    return components.state;
  }

  /** What a caller with update rules of its own needs. */
  @Internal
  public HostLoop hostLoop() {
    requireOpen();
    return components.hostLoop;
  }

  /**
   * Issues one step of a program, and waits only for the last step but one. So {@link Program#load}
   * must wait for any pinned memory that it writes.
   */
  @Internal
  public IssuedStep train(Program program) {
    requireOpen();
    return components.programs.train(program);
  }

  /** For ops outside a step, such as copying the next batch ahead. */
  @Internal
  public Lanes lanes() {
    return components.wiring.lanes();
  }

  @Internal
  public Mesh mesh() {
    return components.mesh.shape;
  }

  /** See {@link MicroBatch#communicator}. */
  @Internal
  public Communicator communicator(MeshAxis axis) {
    return components.mesh.along(axis);
  }

  /** Its decisions, memory, traffic and timings. */
  @Internal
  public Diagnostics diagnostics() {
    requireOpen();
    return new Diagnostics(components);
  }

  private Leases leases() {
    requireIntact();
    return components.leases;
  }

  private Stepper stepper() {
    requireIntact();
    return components.stepper;
  }

  private void requireIntact() {
    requireOpen();
    components.stepper.requireIntact();
  }

  private void requireOpen() {
    if (closed) {
      throw new BadInputException("the engine is closed: read its weights before closing it");
    }
  }

  /**
   * Waits for the work in flight, throws if it failed, and frees everything either way. Open leases
   * end, and closing again does nothing.
   */
  @Override
  public void close() {
    if (!closed) {
      closed = true;
      components.leases.revoke();
      try (resources) {
        components.control.awaitLast();
      }
    }
  }
}
