package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;

/**
 * The parts of one save that touch files. They run in order, in the background, and a failure skips
 * the rest. A large save may take any time, so the deadline is for the next sign of progress.
 */
final class FileTasks {
  private static final long POLL_MILLIS = 50;

  interface Task {
    void run() throws IOException;
  }

  private final Path target;
  private final Executor thread;
  private final Duration timeout;
  private final AtomicLong progress = new AtomicLong();
  private CompletableFuture<Void> tasks = CompletableFuture.completedFuture(null);
  private volatile boolean abandoned;

  FileTasks(Path target, Executor thread, Duration timeout) {
    this.target = target;
    this.thread = thread;
    this.timeout = timeout;
  }

  void then(Task task) {
    tasks =
        tasks.thenRunAsync(
            () -> {
              try {
                task.run();
              } catch (IOException e) {
                throw StagingFolder.failure(target, e);
              }
              progressed();
            },
            thread);
  }

  /** Adds what runs however the others end, and hears whether one failed. */
  void lastly(Consumer<Boolean> cleaning) {
    tasks = tasks.whenCompleteAsync((_, failure) -> cleaning.accept(failure != null), thread);
  }

  /** Hears, from any thread, that a long task is still moving. */
  void progressed() {
    progress.incrementAndGet();
  }

  boolean hasFailed() {
    return tasks.isCompletedExceptionally();
  }

  /** Whether a wait has thrown, so that nobody counts on the tasks any more. */
  boolean isAbandoned() {
    return abandoned;
  }

  /**
   * Returns when the tasks so far have ended, well or not.
   *
   * @param checkPeers throws if the job has failed elsewhere
   */
  void await(Runnable checkPeers) {
    try {
      long seen = -1;
      long since = 0;
      while (!tasks.isDone()) {
        checkPeers.run();
        if (progress.get() != seen) {
          seen = progress.get();
          since = System.nanoTime();
        } else if (System.nanoTime() - since > timeout.toNanos()) {
          throw new RunFailedException(
              "the saving of %s has made no progress for %s s: check its disk, or raise runtime.timeout_seconds. Earlier checkpoints are intact"
                  .formatted(target, timeout.toMillis() / 1000.0));
        }
        pause();
      }
    } catch (RuntimeException failure) {
      abandoned = true;
      throw failure;
    }
  }

  private void pause() {
    try {
      tasks.get(POLL_MILLIS, TimeUnit.MILLISECONDS);
    } catch (ExecutionException | TimeoutException e) {
      // The caller's loop tells which.
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new RunFailedException("interrupted while " + target + " was being written", e);
    }
  }

  /** As {@link #await}, and throws if a task has failed. */
  void join(Runnable checkPeers) {
    await(checkPeers);
    if (hasFailed()) {
      Throwable cause = tasks.exceptionNow();
      throw new RunFailedException(
          cause instanceof RunFailedException
              ? String.valueOf(cause.getMessage())
              : "saving " + target + " failed: " + cause,
          cause);
    }
  }

  /** Whether all tasks end within {@code patience}. An interrupt does not cut it short. */
  boolean endWithin(Duration patience) {
    return tasks
        .handle((_, _) -> true)
        .completeOnTimeout(false, patience.toNanos(), TimeUnit.NANOSECONDS)
        .join();
  }
}
