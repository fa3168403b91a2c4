package io.zero4j.engine;

import io.zero4j.config.Context;
import io.zero4j.config.ResolvedConfig;
import io.zero4j.prefetch.PrefetchSettings;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import io.zero4j.runtime.cluster.ProcessGroup;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import java.util.Collection;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.function.Supplier;
import org.slf4j.LoggerFactory;

/** One of the ranks of a job, with its device. It belongs to the thread that it was given to. */
public final class Rank implements AutoCloseable {
  private final int index;
  private final int count;
  private final Supplier<RankLocation> location;

  /** Empty for a thread. */
  private final Optional<ProcessGroup> process;

  private final Deque<Runnable> leftOpen = new ConcurrentLinkedDeque<>();

  @Internal
  public Rank(RankLocation location) {
    this.index = location.world().rank();
    this.count = location.world().size();
    this.location = () -> location;
    this.process = Optional.empty();
  }

  Rank(ProcessGroup process) {
    this.index = process.rank();
    this.count = process.size();
    this.location = process::location;
    this.process = Optional.of(process);
  }

  /** This rank's number, from 0. */
  public int index() {
    return index;
  }

  /** How many ranks the job has. */
  public int count() {
    return count;
  }

  /**
   * The CUDA device that this rank's engines use, for the caller's own kernels; empty on the CPU.
   */
  public OptionalInt gpu() {
    return process.map(ProcessGroup::card).orElse(OptionalInt.empty());
  }

  /**
   * Ends the job: every rank's present or next wait throws {@code cause}'s words, with this rank's
   * number. Call it where a loop under {@link Zero#join} fails, before closing its engine.
   */
  public void abort(Throwable cause) {
    process.ifPresentOrElse(
        processGroup -> processGroup.fail(cause), () -> location().world().abort(cause));
  }

  /**
   * Resolves a config for this rank and a caller that brings its own model and batches, logs its
   * warnings once, and opens the device with its settings. All ranks call this together.
   */
  @Internal
  public ResolvedConfig resolve(ZeroConfig config) {
    ResolvedConfig resolved = config.resolve(Context.library(count(), onGpu()));
    if (resolved.prefetch().graphs() == PrefetchSettings.Graphs.ON) {
      throw new BadInputException(
          "runtime.graphs is true, but leases in a loop of your own cannot be captured: set it to \"auto\" or false");
    }
    return open(resolved);
  }

  /** The same for a caller whose steps are programs, and so can be captured. */
  @Internal
  public ResolvedConfig resolveForProgram(ZeroConfig config) {
    return open(config.resolve(Context.library(count(), onGpu())));
  }

  /** The same for a {@link ModelTrainer}. */
  ResolvedConfig resolveForModel(ZeroConfig config) {
    return open(config.resolve(Context.ownModel(count(), onGpu())));
  }

  /** Whether this rank computes on a GPU. Asking does not open it. */
  @Internal
  public boolean onGpu() {
    return process.isPresent() ? gpu().isPresent() : location().device().kind() == Device.Kind.CUDA;
  }

  private ResolvedConfig open(ResolvedConfig resolved) {
    if (index() == 0) {
      resolved.report().warnings().forEach(LoggerFactory.getLogger(Rank.class)::warn);
      if (resolved.ranksPerNode().isEmpty()) {
        process
            .flatMap(ProcessGroup::irregularNodes)
            .ifPresent(LoggerFactory.getLogger(Rank.class)::warn);
      }
    }
    process.ifPresent(
        processGroup -> processGroup.location(resolved.gpuSettings(), resolved.timeout()));
    return resolved;
  }

  /** Call {@link #resolve} first, or a process's device is opened with the default settings. */
  @Internal
  public RankLocation location() {
    return location.get();
  }

  /**
   * Gives every rank's short text to all, in rank order. Unlike its {@link RankLocation}, it never
   * waits for a GPU, so it suits every step. All ranks call this together.
   *
   * @param what completes "waiting for"
   */
  @Internal
  public List<String> shareOnHost(String what, String text) {
    return process
        .filter(_ -> onGpu())
        .map(processGroup -> processGroup.share(what, text))
        .orElseGet(() -> location().share(what, text));
  }

  /** What closes each model that is still open. They run, last first, when this rank ends well. */
  @Internal
  public Collection<Runnable> leftOpen() {
    return leftOpen;
  }

  void closeLeftOpen() {
    while (!leftOpen.isEmpty()) {
      leftOpen.removeLast().run();
    }
  }

  /**
   * Leaves the job that {@link Zero#join} joined, once its engines are closed: waits for the other
   * ranks to do the same, and frees the device. It does nothing to a rank of {@link Zero#spawn}.
   */
  @Override
  public void close() {
    process.ifPresent(
        processGroup -> {
          try {
            closeLeftOpen();
          } finally {
            processGroup.close();
          }
        });
  }

  @Override
  public String toString() {
    return "rank " + index() + " of " + count();
  }
}
