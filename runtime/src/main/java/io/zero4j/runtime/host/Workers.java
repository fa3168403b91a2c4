package io.zero4j.runtime.host;

import io.zero4j.runtime.check.AccessChecker;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;

/**
 * The threads that one device's ops share. The calling thread always takes part, and several may
 * call at once. Waking a thread takes as long as a small op, so helpers stay awake between the ops
 * of a step, which the JDK's pools do not.
 */
public final class Workers implements AutoCloseable {
  /**
   * Elements that {@link #tiles} hands out at a time; a few such arrays fit the first-level cache.
   */
  public static final int TILE = 1024;

  private static final int TILES_PER_TASK = 32;
  private static final ThreadLocal<Scratch> SCRATCH = ThreadLocal.withInitial(Scratch::new);

  /** How long a thread with nothing to do keeps looking before it sleeps. */
  private static final long PATIENCE_NANOS = 1_000_000;

  /** After this long it lets others have its core between looks. */
  private static final long SPIN_NANOS = 20_000;

  private final int threads;
  private final ExecutorService helpers =
      Executors.newThreadPerTaskExecutor(
          Thread.ofPlatform().name("zero4j-worker-", 1).daemon().factory());
  private final Queue<ParallelLoop> loops = new ConcurrentLinkedQueue<>();
  private final AtomicInteger sleepers = new AtomicInteger();
  private final Semaphore alarms = new Semaphore(0);
  private final AtomicInteger started = new AtomicInteger();
  private volatile boolean closed;

  /** Work on the indices from {@code first} up to, and without, {@code end}. */
  @FunctionalInterface
  public interface Range {
    void run(long first, long end, Scratch scratch);
  }

  /** Work on {@code count} elements, at most {@link #TILE}. */
  @FunctionalInterface
  public interface Tile {
    void run(long first, int count, Scratch scratch);
  }

  public Workers(int threads) {
    this.threads = threads;
  }

  public int threads() {
    return threads;
  }

  /**
   * Covers 0 to {@code count} in ranges of {@code grain} indices, and returns when all are done.
   * The ranges do not depend on the number of threads, so sums made per range are repeatable.
   */
  public void ranges(long count, long grain, Range body) {
    Scratch scratch = SCRATCH.get();
    if (threads == 1 || count <= grain) {
      for (long first = 0; first < count; first += grain) {
        body.run(first, Math.min(count, first + grain), scratch);
      }
      return;
    }
    ParallelLoop loop = new ParallelLoop(count, grain, AccessChecker.inherited(body));
    loops.add(loop);
    try {
      recruit((int) Math.min(threads, Math.ceilDiv(count, grain)) - 1);
    } finally {
      loop.work(scratch);
      loops.remove(loop);
      look(loop::isFinished);
      loop.finish();
    }
  }

  /** Wakes sleeping helpers, or starts new ones, until {@code wanted} are awake. */
  private void recruit(int wanted) {
    for (int awake = started.get() - sleepers.get(); awake < wanted; awake++) {
      if (takeSleeper()) {
        alarms.release();
      } else if (started.getAndUpdate(n -> Math.min(n + 1, threads - 1)) < threads - 1) {
        helpers.execute(this::help);
      }
    }
  }

  private boolean takeSleeper() {
    return sleepers.getAndUpdate(n -> Math.max(0, n - 1)) > 0;
  }

  private void help() {
    Scratch scratch = SCRATCH.get();
    while (!closed) {
      loops.forEach(loop -> loop.work(scratch));
      if (!look(this::isWanted)) {
        sleepers.incrementAndGet();
        // A caller that came just now has taken this thread for awake, or is about to ring.
        if (!isWanted() || !takeSleeper()) {
          alarms.acquireUninterruptibly();
        }
      }
    }
  }

  private boolean isWanted() {
    for (ParallelLoop loop : loops) {
      if (loop.hasWork()) {
        return true;
      }
    }
    return closed;
  }

  /** Returns true as soon as {@code found} holds, or false when patience runs out. */
  @SuppressWarnings("ThreadPriorityCheck") // There may be more threads than cores.
  private static boolean look(BooleanSupplier found) {
    long start = System.nanoTime();
    while (!found.getAsBoolean()) {
      long waited = System.nanoTime() - start;
      if (waited > PATIENCE_NANOS) {
        return false;
      } else if (waited > SPIN_NANOS) {
        Thread.yield();
      } else {
        Thread.onSpinWait();
      }
    }
    return true;
  }

  /** Covers an element-wise op in tiles. */
  public void tiles(long elements, Tile body) {
    ranges(
        elements,
        TILE * TILES_PER_TASK,
        (first, end, scratch) -> {
          for (long at = first; at < end; at += TILE) {
            body.run(at, (int) Math.min(TILE, end - at), scratch);
          }
        });
  }

  @Override
  public void close() {
    closed = true;
    alarms.release(threads);
    helpers.close();
  }
}
