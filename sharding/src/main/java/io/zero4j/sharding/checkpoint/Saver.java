package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.layout.Segment;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Saves an engine's checkpoints. Training stalls while this rank's share is copied to host memory,
 * and a thread then writes it. Where the host cannot spare room for all of it, it passes through a
 * smaller window, and only the last windowful is written in the background.
 */
final class Saver implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Saver.class);
  private static final long SMALL_WINDOW_BYTES = 128 << 20;

  /** The longest that a save which was given up has to come to its end. */
  private static final Duration GRACE = Duration.ofSeconds(10);

  /** The memory that {@link #reserve} took, and what passes through it. */
  private record Room(ShardFileLayout fileLayout, StagingBuffer window, ExecutorService thread) {}

  private final LiveState state;
  private final RankLocation location;
  private final ComponentFactory componentFactory;
  private final Predicate<Parameter> kept;
  private @Nullable Room room;
  private @Nullable Save last;

  Saver(LiveState state, ComponentFactory componentFactory, Predicate<Parameter> kept) {
    this.kept = kept;
    this.state = state;
    this.location = state.wiring().location();
    this.componentFactory = componentFactory;
  }

  /**
   * Takes the snapshot's host memory, which the first save would otherwise stall for. It is all
   * that the rank saves, unless that is over its share of half the free memory or the state is on
   * disk.
   *
   * @return its size in bytes
   */
  long reserve() {
    long spare = HostMemory.freeBytes() / 2 / componentFactory.ranksOnHost();
    boolean onDisk = state.wiring().arena().footprint().bytes(Placement.DISK) > 0;
    return reserve(onDisk ? Math.min(spare, SMALL_WINDOW_BYTES) : spare);
  }

  /** The same with a given limit. Only the first call takes memory. */
  long reserve(long mostBytes) {
    if (room == null) {
      ShardFileLayout fileLayout = new ShardFileLayout(state, kept);
      room =
          new Room(
              fileLayout,
              openWindow(Math.min(mostBytes, fileLayout.dataBytes())),
              Executors.newSingleThreadExecutor(
                  Thread.ofPlatform().name("zero4j-save").daemon().factory()));
    }
    return room.window.bytes().bytes();
  }

  private StagingBuffer openWindow(long wanted) {
    for (long bytes = wanted; ; bytes = Math.min(bytes / 4, SMALL_WINDOW_BYTES)) {
      try {
        StagingBuffer window = StagingBuffer.open(state.wiring(), bytes);
        if (bytes < wanted) {
          LOG.warn(
              "The host would not pin {} for a snapshot, so training waits for each save",
              Sizes.format(wanted));
        }
        return window;
      } catch (BadInputException refused) {
        if (bytes <= Allocator.PAGE_BYTES) {
          throw refused;
        }
      }
    }
  }

  /** Starts to save a settled engine, whose last save has been awaited. It adds to {@code own}. */
  void save(
      Path folder,
      StepCounts progress,
      Map<String, String> own,
      Map<String, byte[]> attachments,
      Runnable afterwards) {
    if (room == null) {
      reserve();
    }
    Save save = new Save(Objects.requireNonNull(room), begin(folder.toAbsolutePath().normalize()));
    last = save;
    try {
      save.write();
      if (location.world().rank() == 0) {
        Function<List<Manifest.Part>, Manifest> manifest = manifest(progress, own);
        save.tasks.then(() -> own.putAll(save.staging.attach(attachments)));
        save.tasks.then(() -> save.commit(manifest, afterwards));
      }
    } finally {
      save.tasks.lastly(save::cleanUp);
      retireIfAbandoned(save);
    }
  }

  private StagingFolder begin(Path target) {
    String what = "saving of a checkpoint";
    RankConsensus.agree(location, what, target::toString);
    boolean leads = location.world().rank() == 0;
    Path path =
        Path.of(
            RankConsensus.share(
                    location,
                    what,
                    () -> leads ? StagingFolder.create(target).path().toString() : "")
                .getFirst());
    StagingFolder staging = new StagingFolder(path, target);
    try {
      RankConsensus.run(
          location,
          what,
          () -> {
            if (!Files.isDirectory(path)) {
              throw new BadInputException(
                  "rank %d does not see the folder that rank 0 made for %s: save to a file system that all nodes share"
                      .formatted(location.world().rank(), target));
            }
          });
    } catch (BadInputException e) {
      staging.discard();
      throw e;
    }
    return staging;
  }

  private Function<List<Manifest.Part>, Manifest> manifest(
      StepCounts progress, Map<String, String> own) {
    Manifest.Rule rule = Manifest.Rule.of(state.wiring().settings().optimizer());
    List<Manifest.Tensor> tensors =
        Loader.parametersOf(state, kept).stream().map(Manifest.Tensor::of).toList();
    Map<String, StoredOrder> orders = new TreeMap<>();
    for (LiveState.Holding holding : state.holdings()) {
      for (Segment.Entry entry : holding.segment().entries()) {
        Parameter whole = holding.part(entry).whole();
        StoredOrder.of(entry.parameter())
            .filter(_ -> kept.test(whole))
            .ifPresent(order -> orders.put(whole.name(), order));
      }
    }
    int version = orders.isEmpty() ? 1 : Manifest.VERSION;
    String layout = CarriedLayout.of(state);
    return parts ->
        new Manifest(Manifest.FORMAT, version, progress, rule, own, tensors, layout, parts, orders);
  }

  /** See {@link io.zero4j.sharding.Engine#awaitSave}. */
  void await() {
    if (last != null) {
      RankConsensus.run(location, "end of a checkpoint's saving", this::finishOwnPart);
    }
  }

  /** Throws if this rank's part of the last save has failed. It never waits. */
  void check() {
    if (last != null && last.tasks.hasFailed()) {
      finishOwnPart();
    }
  }

  private void finishOwnPart() {
    Save save = last;
    last = null;
    if (save != null) {
      try {
        save.tasks.join(location.world()::check);
      } finally {
        retireIfAbandoned(save);
      }
    }
  }

  /** A write that hangs may wake at any time, so its memory is neither freed nor used again. */
  private void retireIfAbandoned(Save save) {
    Duration patience = Collections.min(List.of(GRACE, componentFactory.timeout()));
    if (!save.tasks.isAbandoned()) {
      return;
    }
    last = null;
    if (!save.tasks.endWithin(patience)) {
      LOG.warn(
          "A write to {} has not returned, so its {} of host memory stay taken",
          save.staging.target(),
          Sizes.format(save.room.window.bytes().bytes()));
      save.tasks.lastly(_ -> save.room.thread.shutdown());
      room = null;
    }
  }

  /** Lets the last save finish, throws if it failed, and frees the memory. */
  @Override
  public void close() {
    try {
      finishOwnPart();
    } finally {
      if (room != null) {
        room.thread.close();
        room.window.close();
      }
    }
  }

  /** One save's work on this rank. */
  private final class Save {
    private final Room room;
    private final StagingFolder staging;
    private final int rank = location.world().rank();
    private final FileTasks tasks;
    private @Nullable DirectFile file;

    Save(Room room, StagingFolder staging) {
      this.room = room;
      this.staging = staging;
      this.tasks = new FileTasks(staging.target(), room.thread, componentFactory.timeout());
    }

    void write() {
      ShardFileLayout fileLayout = room.fileLayout;
      ShardFileLayout.Checksums sums = fileLayout.new Checksums();
      FiniteWeights finite = new FiniteWeights(sums.part());
      long headerBytes = fileLayout.header().remaining();
      long size = room.window.bytes().bytes();
      tasks.then(
          () ->
              file =
                  new DirectFile(
                      staging.path().resolve(fileLayout.fileName()),
                      fileLayout.fileBytes(),
                      tasks::progressed));
      tasks.then(() -> file().write(fileLayout.header(), 0));
      for (long at = 0; at < fileLayout.dataBytes() && !tasks.hasFailed(); at += size) {
        long start = at;
        Buffer window =
            room.window
                .bytes()
                .slice(
                    0,
                    Math.min(
                        size, Sizes.roundUp(fileLayout.dataBytes() - at, Allocator.PAGE_BYTES)));
        if (at > 0) {
          tasks.await(location.world()::check);
        }
        fileLayout.snapshot(start, window);
        state.wiring().lanes().awaitOnHost(window);
        Runnable meanwhile =
            () -> {
              sums.update(start, window);
              finite.scan(headerBytes + start, window.segment());
            };
        tasks.then(() -> file().write(window.segment(), headerBytes + start, meanwhile));
        tasks.then(() -> finite.require(staging.target()));
      }
      tasks.then(
          () -> {
            try (DirectFile written = file()) {
              written.finish();
            }
            staging.leaveReceipt(rank, sums.part());
          });
    }

    private DirectFile file() {
      return Objects.requireNonNull(file);
    }

    void commit(Function<List<Manifest.Part>, Manifest> manifest, Runnable afterwards)
        throws IOException {
      Optional<List<Manifest.Part>> parts =
          staging.collect(
              location.world().size(),
              componentFactory.timeout(),
              () -> {
                // This wait has a deadline of its own, which names the rank that is late.
                tasks.progressed();
                return tasks.isAbandoned();
              });
      if (parts.isPresent()) {
        staging.publish(manifest.apply(parts.get()));
        afterwards.run();
      }
    }

    void cleanUp(boolean failed) {
      try (DirectFile _ = file) {
        if (failed) {
          staging.giveUp(rank, room.fileLayout.fileName());
        }
      } catch (IOException e) {
        LOG.debug("Cannot close a file of {}", staging.target(), e);
      }
      if (rank == 0) {
        staging.discard();
      }
    }
  }
}
