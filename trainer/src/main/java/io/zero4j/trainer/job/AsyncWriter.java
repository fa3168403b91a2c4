package io.zero4j.trainer.job;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/**
 * Writes on a thread of its own, in order and at most one piece behind. A line can take a
 * millisecond, for which the device would stand idle between two steps.
 */
final class AsyncWriter implements AutoCloseable {
  private final ExecutorService thread =
      Executors.newSingleThreadExecutor(
          Thread.ofPlatform().name("zero4j-journal").daemon().factory());
  private CompletableFuture<Void> latest = CompletableFuture.allOf();

  /** Starts {@code piece} once the one before is written. See {@link #await}. */
  void write(Runnable piece) {
    await();
    latest = CompletableFuture.runAsync(piece, thread);
  }

  /** Returns when all is written, or throws, once, what the latest piece threw. */
  void await() {
    try {
      latest.join();
    } catch (CompletionException failed) {
      latest = CompletableFuture.allOf();
      throw failed.getCause() instanceof RuntimeException cause ? cause : failed;
    }
  }

  @Override
  public void close() {
    try (thread) {
      await();
    }
  }
}
