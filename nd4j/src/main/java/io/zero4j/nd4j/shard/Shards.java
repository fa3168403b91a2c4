package io.zero4j.nd4j.shard;

import io.zero4j.engine.Assembly;
import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.engine.config.Resolved;
import io.zero4j.nd4j.array.Flat;
import io.zero4j.nd4j.update.TensorRule;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.settings.ShardingSettings;
import io.zero4j.sharding.store.Quantity;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * A wrapper's blocks in one rank's engine, which holds all their lasting state. Below stage 3 whole
 * weights are gathered as soon as they change, so that using or reading them needs no peer.
 */
public final class Shards implements AutoCloseable {
  private static final long SEED_STRIDE = 0x9E3779B97F4A7C15L;

  private final Thread owner = Thread.currentThread();
  private final Rank rank;
  private final List<Block> blocks;
  private final List<Unit> units;
  private final Map<Block, Integer> numbers = new HashMap<>();
  private final Map<Tensor, Parameter> parameters = new HashMap<>();
  private final boolean usesConfigOptimizer;
  private final ShardingSettings settings;
  private final Engine engine;
  private final Link link;
  private final Lockstep lockstep;
  private final Loans loans = new Loans(this);
  private final Contents contents = new Contents(this);
  private boolean closed;

  /** A block on lease. Its addresses are the same in every lease. */
  public final class Leased implements AutoCloseable {
    private final Block block;
    private final Lockstep.Held held;

    private Leased(Block block, Act kind) {
      requireOpen();
      this.block = block;
      this.held = lockstep.lease(kind, number(block));
    }

    /** Where the block's weights start. */
    public long weightsAddress() {
      return held.lease().weights(parameter(block.tensors().getFirst())).address();
    }

    /** The block's weights as a vector, which must not outlive the lease. */
    public INDArray weights() {
      return Flat.at(weightsAddress(), block.elements());
    }

    /** See {@link Lease#gradient}. */
    public Lease.Gradient gradient(Tensor tensor) {
      return held.lease().gradient(parameter(tensor));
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
  public Shards(List<Block> blocks, ZeroConfig config, Rank rank) {
    this.rank = rank;
    this.blocks = List.copyOf(blocks);
    Resolved resolved = Setup.resolve(blocks, config, rank);
    Setup setup = new Setup(blocks, resolved, rank);
    usesConfigOptimizer = setup.usesConfigOptimizer();
    settings = setup.settings();
    units = blocks.stream().map(setup::unit).toList();
    for (int number = 0; number < blocks.size(); number++) {
      numbers.put(blocks.get(number), number);
      Iterator<Parameter> ofUnit = units.get(number).parameters().iterator();
      blocks.get(number).tensors().forEach(tensor -> parameters.put(tensor, ofUnit.next()));
    }
    MemoryArena arena = new MemoryArena();
    Link.Room room = new Link.Room(arena, rank.count());
    engine = Assembly.open(rank.site(), units, resolved, settings, arena, 1);
    link = new Link(engine, room);
    lockstep =
        new Lockstep(rank.site(), engine, units, link, releasesWeights() && rank.count() > 1);
    closingOnFailure(() -> blocks.forEach(block -> block.tensors().forEach(this::startMoments)));
  }

  private void startMoments(Tensor tensor) {
    float[] first = tensor.rule().map(TensorRule::initialMoments).orElse(new float[0]);
    for (int moment = 0; moment < first.length; moment++) {
      if (first[moment] != 0) {
        engine
            .state()
            .write(parameter(tensor), Quantity.moment(moment), Initializer.constant(first[moment]));
      }
    }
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
      try (engine) {
        closed = true;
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
  public List<Block> blocks() {
    return blocks;
  }

  public Rank rank() {
    return rank;
  }

  /** Its whole weights and moments. */
  public Contents contents() {
    return contents;
  }

  /** The copies of its weights that the user holds. */
  public Loans loans() {
    return loans;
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
    return settings.accumulation();
  }

  /** Leases a block's weights. */
  public Leased forward(Block block) {
    return new Leased(block, Act.FORWARD);
  }

  /** Leases a block's weights and gradients. */
  public Leased backward(Block block) {
    return new Leased(block, Act.BACKWARD);
  }

  /** A backward lease without weights. */
  Leased gradients(Block block) {
    return new Leased(block, Act.GRADIENTS);
  }

  /** Serves the other ranks' gathers until they have ended their evaluation too. */
  public void endEvaluation() {
    if (releasesWeights()) {
      lockstep.follow(Act.END_OF_EVALUATION);
    }
  }

  /** Serves what the other ranks' listeners read or evaluate, until those have returned too. */
  public void endListening() {
    lockstep.follow(Act.END_OF_LISTENERS);
  }

  /** Gathers a block that has changed, where its whole weights last. */
  void keepGathered(Block changed) {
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
      throw new BadInputException(
          "the sharded model is closed and its weights are freed: call consolidate() before close()");
    }
    if (!Thread.currentThread().equals(owner)) {
      throw new BadInputException(
          "a sharded model belongs to its rank's thread, "
              + owner.getName()
              + ": give other threads the result of consolidate()");
    }
  }

  Engine engine() {
    return engine;
  }

  Lockstep lockstep() {
    return lockstep;
  }

  Link link() {
    return link;
  }

  int number(Block block) {
    return Objects.requireNonNull(numbers.get(block));
  }

  Parameter parameter(Tensor tensor) {
    return Objects.requireNonNull(parameters.get(tensor));
  }

  public boolean isClosed() {
    return closed;
  }

  /** Waits for no other rank: that one may in turn be waiting for this one, outside the wrapper. */
  @Override
  public void close() {
    closed = true;
    loans.forget();
    engine.close();
  }
}
