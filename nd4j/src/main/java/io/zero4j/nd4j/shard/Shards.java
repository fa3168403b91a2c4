package io.zero4j.nd4j.shard;

import io.zero4j.config.ResolvedConfig;
import io.zero4j.engine.EngineFactory;
import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.settings.ShardingSettings;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.slf4j.LoggerFactory;

/**
 * A wrapper's blocks in one rank's engine, which holds all their lasting state. Below stage 3 whole
 * weights are gathered as soon as they change, so that using or reading them needs no peer.
 */
public final class Shards implements AutoCloseable {
  private static final long SEED_STRIDE = 0x9E3779B97F4A7C15L;

  private final Thread owner = Thread.currentThread();
  private final Rank rank;
  private final List<TensorGroup> blocks;
  private final List<Unit> units;
  private final Map<TensorGroup, Integer> numbers = new HashMap<>();
  private final Map<Tensor, Parameter> parameters = new HashMap<>();
  private final boolean usesConfigOptimizer;
  private final ShardingSettings settings;
  private final Engine engine;
  private final HostCollectives collectives;
  private final Lockstep lockstep;
  private final WeightCopies weightCopies = new WeightCopies(this);
  private final FullState fullState = new FullState(this);
  private final KernelChoice kernels;
  private final int accumulation;
  private final boolean traces;
  private final @Nullable HostWeights hostWeights;
  private final Closer afterEngine = new Closer();
  private @Nullable FinalState finalState;
  private volatile boolean closed;

  /** A block on lease. Its addresses are the same in every lease. */
  public final class Leased implements AutoCloseable {
    private final TensorGroup block;
    private final Lockstep.Held held;

    private Leased(TensorGroup block, RankAction kind) {
      requireOpen();
      this.block = block;
      this.held = lockstep.lease(kind, number(block));
    }

    /** Where the block's weights start. */
    public long weightsAddress() {
      return hostWeights != null
          ? hostWeights.address()
          : held.weights(parameter(block.tensors().getFirst())).address();
    }

    /** Puts the weights there, if ND4J cannot view them where they are. */
    public void fetch() {
      if (hostWeights != null) {
        for (Tensor tensor : block.tensors()) {
          hostWeights.fetch(tensor, held.weights(parameter(tensor)), engine.lanes());
        }
      }
    }

    /** The block's weights as a vector, which must not outlive the lease. */
    public INDArray weights() {
      return FlatArrays.at(weightsAddress(), block.elements());
    }

    public Lease ofEngine() {
      return held;
    }

    public Lease.Gradient gradient(Tensor tensor) {
      return held.gradient(parameter(tensor));
    }

    @Override
    public void close() {
      held.close();
    }
  }

  /**
   * Makes the engine, with weights of zero and fresh updater state. All ranks call this together.
   *
   * @param blocks in the order of forward
   */
  public Shards(List<TensorGroup> blocks, ZeroConfig config, Rank rank) {
    this(blocks, KernelChoice.ND4J.resolve(blocks, config, rank), rank, KernelChoice.ND4J, false);
  }

  /**
   * The same for any kernels.
   *
   * @param mergesBatches whether a step's batches go through the model as one
   */
  public Shards(
      List<TensorGroup> blocks,
      ResolvedConfig resolved,
      Rank rank,
      KernelChoice kernels,
      boolean mergesBatches) {
    this.rank = rank;
    this.kernels = kernels;
    this.blocks = List.copyOf(blocks);
    traces = resolved.prefetch().trace();

    EngineSetup setup = new EngineSetup(blocks, resolved, rank, kernels);
    usesConfigOptimizer = setup.usesConfigOptimizer();
    ShardingSettings asked = setup.settings();
    accumulation = asked.accumulation();
    settings = mergesBatches ? setup.forMergedBatches(asked) : asked;
    boolean viewable = setup.isViewable(settings);
    units = blocks.stream().map(block -> setup.unit(block, viewable)).toList();
    for (int number = 0; number < blocks.size(); number++) {
      numbers.put(blocks.get(number), number);
      Iterator<Parameter> ofUnit = units.get(number).parameters().iterator();
      blocks.get(number).tensors().forEach(tensor -> parameters.put(tensor, ofUnit.next()));
    }
    MemoryArena arena = new MemoryArena();
    HostCollectives.Room room = new HostCollectives.Room(arena, rank.count());
    hostWeights = viewable ? null : new HostWeights(blocks, precision(), arena);
    if (hostWeights != null) {
      afterEngine.add(hostWeights::close);
    }
    engine = EngineFactory.open(rank.location(), units, resolved, settings, arena, 1);
    collectives = new HostCollectives(engine, rank, room);
    lockstep =
        new Lockstep(rank, engine, units, collectives, releasesWeights() && rank.count() > 1);
    if (rank.index() == 0) {
      UserWarnings.repeatIfUnheard(resolved.report().warnings());
      UserWarnings.repeatIfUnheard(engine.diagnostics().warnings());
    }
    closingOnFailure(
        () -> blocks.forEach(block -> block.tensors().forEach(fullState::startMoments)));
  }

  /** Runs the rest of a wrapper's construction, and frees the engine if that fails. */
  public void closingOnFailure(Runnable construction) {
    closingOnFailure(
        () -> {
          construction.run();
          return this;
        });
  }

  /** The same for a part that has a result. */
  public <T> T closingOnFailure(Supplier<T> construction) {
    try {
      return construction.get();
    } catch (RuntimeException | Error failure) {
      try (afterEngine;
          engine) {
        closed = true;
        lockstep.close();
        throw failure;
      }
    }
  }

  /**
   * Seeds ND4J on this thread: rank 0 as a plain model would, the others so that their dropout
   * differs.
   */
  public void seed(long seed) {
    Nd4j.getRandom().setSeed(seed + SEED_STRIDE * rank.index());
  }

  /** In the order of forward. */
  public List<TensorGroup> blocks() {
    return blocks;
  }

  public Rank rank() {
    return rank;
  }

  /** Its whole weights and moments. */
  public FullState fullState() {
    return fullState;
  }

  /** The copies of its weights that the user holds. */
  public WeightCopies weightCopies() {
    return weightCopies;
  }

  /** Whether whole weights are there only during a lease. */
  public boolean releasesWeights() {
    return settings.stage() == 3;
  }

  /** Whether the config's optimizer updates it, in place of the model's own. */
  public boolean usesConfigOptimizer() {
    return usesConfigOptimizer;
  }

  /** The micro-batches in a step. */
  public int accumulation() {
    return accumulation;
  }

  /** The passes in a step of a program. */
  public int microBatches() {
    return settings.accumulation();
  }

  public KernelChoice kernels() {
    return kernels;
  }

  /** The type of leased weights. */
  public DataType precision() {
    return settings.precision().compute();
  }

  /** Whether exact weights are in the shards alone, so that reading them needs the other ranks. */
  boolean readsMasters() {
    return releasesWeights() || precision() != DataType.FP32;
  }

  /** One for each block. */
  public List<Unit> units() {
    return units;
  }

  /** Has something freed once the engine's work has ended. */
  public void closeAfterEngine(Runnable closing) {
    afterEngine.add(closing);
  }

  /** Whether a step's rows go through the model in several parts. */
  public boolean splitsBatches() {
    return rank.count() > 1 || accumulation() > 1;
  }

  /**
   * What sums a block's statistics over all ranks, within a training pass. All ranks ask for it
   * before they train.
   */
  public UnaryOperator<double[]> sumOverRanks(TensorGroup block) {
    lockstep.allowSums();
    return mine -> lockstep.sum(number(block), mine);
  }

  /** Leases a block's weights. */
  public Leased forward(TensorGroup block) {
    return new Leased(block, RankAction.FORWARD);
  }

  /** Leases a block's weights and gradients. */
  public Leased backward(TensorGroup block) {
    return new Leased(block, RankAction.BACKWARD);
  }

  /** A backward lease without weights. */
  Leased gradients(TensorGroup block) {
    return new Leased(block, RankAction.GRADIENTS);
  }

  /** Serves the other ranks' gathers until they have ended their evaluation too. */
  public void endEvaluation() {
    if (releasesWeights()) {
      lockstep.follow(RankAction.END_OF_EVALUATION);
    }
  }

  /** Serves what the other ranks' listeners read or evaluate, until those have returned too. */
  public void endListening() {
    lockstep.follow(RankAction.END_OF_LISTENERS);
  }

  /** Gathers a block that has changed, where its whole weights last. */
  void keepGathered(TensorGroup changed) {
    if (!releasesWeights()) {
      forward(changed).close();
    }
  }

  /**
   * Refuses a closed wrapper, and another thread.
   *
   * @throws BadInputException with the cure
   */
  public void requireOpen() {
    if (closed) {
      throw closedAlready();
    }
    if (!Thread.currentThread().equals(owner)) {
      throw new BadInputException(
          "a sharded model belongs to its rank's thread, "
              + owner.getName()
              + ": give other threads the result of consolidate()");
    }
  }

  /** As {@link #requireOpen}, but takes a closed wrapper that has kept its state, on any thread. */
  public void requireReadable() {
    if (!closed || finalState == null) {
      requireOpen();
    }
  }

  private static BadInputException closedAlready() {
    return new BadInputException(
        "the sharded model is closed and its weights are freed: call consolidate() before close()");
  }

  FinalState finalState() {
    if (finalState == null) {
      throw closedAlready();
    }
    return finalState;
  }

  public Engine engine() {
    return engine;
  }

  Lockstep lockstep() {
    return lockstep;
  }

  HostCollectives collectives() {
    return collectives;
  }

  int number(TensorGroup block) {
    return Objects.requireNonNull(numbers.get(block));
  }

  public Parameter parameter(Tensor tensor) {
    return Objects.requireNonNull(parameters.get(tensor));
  }

  public boolean isClosed() {
    return closed;
  }

  /** Serves the other ranks until they close too, and frees the engine. */
  @Override
  public void close() {
    close(() -> {});
  }

  /** As {@link #close}, after which the weights and moments can still be read. */
  public void closeKeepingState() {
    close(
        () -> {
          weightCopies.writeBack();
          finalState = FinalState.of(this).orElse(null);
        });
  }

  private void close(Runnable together) {
    if (closed) {
      return;
    }
    try (afterEngine;
        engine) {
      try {
        if (Thread.currentThread().equals(owner)) {
          lockstep.awaitClosing();
          together.run();
          if (traces) {
            TraceFile.write(this);
          }
        }
      } catch (RunFailedException alone) {
        // This rank or another has failed, and is about to say why.
        LoggerFactory.getLogger(Shards.class).debug("Closing without the other ranks", alone);
      } finally {
        closed = true;
        weightCopies.forget();
        lockstep.close();
      }
    }
  }
}
