package io.zero4j.runtime.host;

import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** The threads that one device's ops share. The calling thread always takes part. */
public final class Workers implements AutoCloseable {
  /**
   * Elements that {@link #tiles} hands out at a time; a few such arrays fit the first-level cache.
   */
  public static final int TILE = 1024;

  private static final int TILES_PER_TASK = 32;
  private static final ThreadLocal<Scratch> SCRATCH = ThreadLocal.withInitial(Scratch::new);

  private final int threads;
  private final @Nullable ExecutorService helpers;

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
    this.helpers =
        threads == 1
            ? null
            : Executors.newFixedThreadPool(
                threads - 1, Thread.ofPlatform().name("zero4j-worker-", 1).daemon().factory());
  }

  public int threads() {
    return threads;
  }

  /**
   * Covers 0 to {@code count} in ranges of {@code grain} indices, and returns when all are done.
   * The ranges do not depend on the number of threads, so sums made per range are repeatable.
   */
  public void ranges(long count, long grain, Range body) {
    AtomicLong next = new AtomicLong();
    Runnable work =
        () -> {
          Scratch scratch = SCRATCH.get();
          for (long first = next.getAndAdd(grain); first < count; first = next.getAndAdd(grain)) {
            body.run(first, Math.min(count, first + grain), scratch);
          }
        };
    long wanted = Math.min(threads, Math.ceilDiv(count, grain));
    if (helpers == null || wanted <= 1) {
      work.run();
      return;
    }
    CompletableFuture<?>[] shares = new CompletableFuture<?>[(int) wanted - 1];
    Arrays.setAll(shares, _ -> CompletableFuture.runAsync(work, helpers));
    try {
      work.run();
    } finally {
      CompletableFuture.allOf(shares).join();
    }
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
    if (helpers != null) {
      helpers.close();
    }
  }
}
