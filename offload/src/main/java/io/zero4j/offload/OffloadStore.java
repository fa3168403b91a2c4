package io.zero4j.offload;

import io.zero4j.offload.OffloadSettings.Target;
import io.zero4j.offload.disk.SwapFiles;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Footprint;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.OptimizerGroups;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.store.DeviceStore;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.store.StateLayout;
import io.zero4j.sharding.store.Store;
import java.util.ArrayList;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** Decides where each part of each shard lives. A shard that stays on the device is a plain one. */
public final class OffloadStore implements Store {
  /** Large enough to copy at full speed, and small enough that the pipeline fills at once. */
  private static final long LARGEST_TILE_ELEMENTS = 1 << 23;

  /** So that the buffers are a small part of the state that passes through them. */
  private static final int FEWEST_TILES = 32;

  /** This many threads update as fast as a GPU's link streams. More only wait for memory. */
  private static final double THREADS_PER_LINK = 16;

  private final Wiring wiring;
  private final OffloadSettings settings;
  private final int ranksOnNode;
  private final Store plain;
  private final OptimizerGroups groups;
  private final SwapFiles files;
  private final Workers workers;
  private final TiledShard.Shared shared;
  private final long tileElements;
  private final double hostShare;
  private long trainedElements;
  private long offloadedElements;
  private long offloadedGradients;
  private long gradientsKept;
  private long weightsInHost;

  /** A store for one of the {@code ranksOnNode} that really share a host. */
  public OffloadStore(Wiring wiring, OffloadSettings settings, int ranksOnNode) {
    this.wiring = wiring;
    this.settings = settings;
    this.ranksOnNode = ranksOnNode;
    plain = new DeviceStore(wiring);
    groups = new OptimizerGroups(wiring.layout(), wiring.settings());
    files = new SwapFiles(wiring.arena(), settings.disk());
    settings.optimizer().folder().ifPresent(files::expect);
    settings.weights().folder().ifPresent(files::expect);
    workers = new Workers(Math.max(1, (int) (settings.coreShare() * wiring.location().cores())));
    hostShare =
        settings
            .hostShare()
            .orElse(Math.min(0.5, workers.threads() / (workers.threads() + THREADS_PER_LINK)));
    tileElements = tileElements(wiring, settings.tileElements());
    shared =
        new TiledShard.Shared(
            wiring.lanes(),
            new StateTransfers(
                wiring.lanes(), files, workers, tileElements, settings.tilesInFlight()),
            new RingBuffer(wiring.wirePlacement()),
            new HostUpdates(wiring, groups, workers));
  }

  private static long tileElements(Wiring wiring, long usersLimit) {
    LongSummaryStatistics shards =
        wiring.layout().buckets().stream()
            .flatMap(bucket -> bucket.segments().stream())
            .mapToLong(Segment::shardElements)
            .summaryStatistics();
    long limit =
        usersLimit == 0 ? LARGEST_TILE_ELEMENTS : Math.min(usersLimit, LARGEST_TILE_ELEMENTS);
    return Sizes.roundUp(
        Math.clamp(shards.getSum() / FEWEST_TILES, 1, Math.min(limit, shards.getMax())),
        StateTransfers.TILE_GRAIN);
  }

  @Override
  public Shard frozen(Segment segment, @Nullable Buffer weightsHome) {
    if (!movesWeights(weightsHome)) {
      return plain.frozen(segment, weightsHome);
    }
    StoredBuffer weights = weights(segment, weightsHome);
    return new OffloadedShard(
        wiring.lanes(),
        shared.transfers(),
        new StateLayout(wiring, groups, segment),
        weights,
        List.of(weights));
  }

  @Override
  public TrainedShard trainable(
      Segment segment, @Nullable Buffer weightsHome, @Nullable Buffer gradientsHome) {
    Target target = nextOptimizerTarget(segment.shardElements());
    if (!target.offloaded() && !movesWeights(weightsHome)) {
      return plain.trainable(segment, weightsHome, gradientsHome);
    }
    StoredBuffer weights = weights(segment, weightsHome);
    StoredBuffer gradients =
        gradientsHome != null
            ? StoredBuffer.onDevice(gradientsHome)
            : reserve(
                nextGradientTarget(target, segment.shardElements()),
                Category.GRADIENTS,
                wiring.precision().accumulation(),
                segment.shardElements());
    StateLayout layout = new StateLayout(wiring, groups, segment);
    Function<Quantity, StoredBuffer> state =
        each -> reserve(target, Category.OPTIMIZER, layout.type(each), layout.length(each));
    // Weights of the masters' type are their own, unless every update would have to fetch them.
    boolean ownMasters =
        weights.type() == layout.type(Quantity.WEIGHTS) && weights.tier() != Tier.DEVICE;
    List<StoredBuffer> quantities = new ArrayList<>();
    quantities.add(ownMasters ? weights : state.apply(Quantity.WEIGHTS));
    layout.moments().stream().map(state).forEach(quantities::add);
    return new TiledShard(
        shared,
        weights,
        List.copyOf(quantities),
        gradients,
        layout,
        target.offloaded() ? hostShare : 0);
  }

  /** Spreads the offloaded shards among the others, whose compute then hides their transfers. */
  private Target nextOptimizerTarget(long elements) {
    trainedElements += elements;
    if (!settings.movesOptimizer()
        || (double) offloadedElements >= settings.ratio() * (double) trainedElements) {
      return Target.NONE;
    }
    offloadedElements += elements;
    return settings.optimizer();
  }

  /** A sum that stays on the device does not cross the link twice in every micro-batch. */
  private Target nextGradientTarget(Target state, long elements) {
    if (!state.offloaded()) {
      return state;
    }
    if ((double) offloadedGradients
        >= settings.gradientRatio().orElse(1) * (double) offloadedElements) {
      gradientsKept += elements;
      return Target.NONE;
    }
    offloadedGradients += elements;
    return state;
  }

  /** Weights that stay gathered take their room on the device anyway. */
  private boolean movesWeights(@Nullable Buffer home) {
    return home == null && settings.weights().offloaded();
  }

  private StoredBuffer weights(Segment segment, @Nullable Buffer home) {
    if (home != null) {
      return StoredBuffer.onDevice(home);
    }
    Target target = settings.weights();
    if (segment.shardElements() <= settings.weightsInHost() - weightsInHost) {
      weightsInHost += segment.shardElements();
      target = target.inMemory();
    }
    return reserve(
        target, Category.PARAMETERS, wiring.precision().compute(), segment.shardElements());
  }

  private StoredBuffer reserve(Target target, Category category, DataType type, long elements) {
    MemoryArena arena = wiring.arena();
    return new StoredBuffer(
        target.tier(),
        switch (target.tier()) {
          case DEVICE -> wiring.reserveOnWire(category, type, elements);
          case PINNED -> arena.reserve(Placement.PINNED, category, type, elements);
          case PAGEABLE -> arena.reserve(Placement.PAGEABLE, category, type, elements);
          case DISK -> files.reserve(target.folder().orElseThrow(), category, type, elements);
        });
  }

  @Override
  public boolean movesGradients() {
    return settings.movesOptimizer();
  }

  @Override
  public void open() {
    shared.transfers().reserve(wiring.arena());
    shared.gradientRing().reserve(wiring.arena());
    if (wiring.location().device().kind() != Device.Kind.DRY_RUN) {
      onAllRanks(
          () -> {
            files.requireRoom(ranksOnNode);
            requireHostMemory();
          });
      onAllRanks(files::open);
    }
  }

  /**
   * No rank goes on to take memory or disk while another measures it, and all are refused alike.
   */
  private void onAllRanks(Runnable check) {
    String refusal = "";
    try {
      check.run();
    } catch (BadInputException refused) {
      refusal = String.valueOf(refused.getMessage());
    }
    for (String any : wiring.location().share(refusal)) {
      if (!any.isEmpty()) {
        throw new BadInputException(any);
      }
    }
  }

  private void requireHostMemory() {
    boolean gpu = wiring.location().device().kind() == Device.Kind.CUDA;
    long swapped = files.bytesInMemory() * ranksOnNode;
    long needed = wiring.arena().footprint().takenFromHost(gpu) * ranksOnNode + swapped;
    long free = HostMemory.freeBytes();
    if (needed > free) {
      throw new BadInputException(
          "offloading needs %s of host memory for this node's %d rank(s), but only %s is free: %s"
              .formatted(
                  Sizes.exact(needed),
                  ranksOnNode,
                  Sizes.exact(free),
                  swapped > 0
                      ? Sizes.format(swapped)
                          + " of that are swap files, whose nvme_path is a file system in memory. Name a folder on a disk"
                      : "offload to nvme, or lower zero_optimization.offload_optimizer.ratio"));
    }
    if (swapped > 0 && wiring.location().world().rank() == 0) {
      LoggerFactory.getLogger(OffloadStore.class)
          .warn(
              "nvme_path is a file system in memory, so its {} of swap files spare the host nothing: name a folder on a disk",
              Sizes.format(swapped));
    }
  }

  @Override
  public void decided(UpdateInputs inputs) {
    shared.host().follow(inputs);
  }

  @Override
  public List<String> notes() {
    Footprint footprint = wiring.arena().footprint();
    List<String> notes = new ArrayList<>();
    if (footprint.hostBytes() > 0) {
      notes.add("Offloaded to the host: " + Footprint.describe(footprint::hostBytes));
    }
    if (footprint.diskBytes() > 0) {
      notes.add("Offloaded to disk: " + Footprint.describe(footprint::diskBytes));
    }
    if (settings.weights().tier() == Tier.DISK && weightsInHost > 0) {
      notes.add(
          "%d elements of weights stay in host memory and off the disk, as offload_param.max_in_cpu allows"
              .formatted(weightsInHost));
    }
    if (offloadedElements > 0) {
      notes.add(
          "The host updates %d%% of the offloaded state on %d thread(s), and the device the rest, in tiles of up to %d elements"
              .formatted(Math.round(100 * hostShare), workers.threads(), tileElements));
    }
    if (gradientsKept > 0) {
      notes.add(
          "%d%% of the offloaded state's gradients are summed on the device"
              .formatted(Math.round(100.0 * (double) gradientsKept / (double) offloadedElements)));
    }
    if (settings.weights().offloaded() && footprint.deviceBytes(Category.PARAMETERS) > 0) {
      notes.add(
          Sizes.format(footprint.deviceBytes(Category.PARAMETERS))
              + " of weights stay on the device, because their buckets stay gathered");
    }
    return notes;
  }

  @Override
  public void close() {
    try (workers) {
      files.close();
    }
  }
}
