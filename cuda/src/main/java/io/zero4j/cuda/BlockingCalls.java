package io.zero4j.cuda;

import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The calls on one communicator that block inside NCCL even when it is non-blocking. Each runs on a
 * thread of its own, without the watchdog's lock, so that the watchdog and the deadlines go on
 * working. The last of them frees the communicator, and so waits for the one before.
 */
final class BlockingCalls {
  private final Watchdog watchdog;
  private final Runnable selectCard;
  private CompletableFuture<Integer> latest = CompletableFuture.completedFuture(0);
  private volatile @Nullable Thread teardown;

  /** {@code selectCard} makes the rank's GPU the current one of a new thread. */
  BlockingCalls(Watchdog watchdog, Runnable selectCard) {
    this.watchdog = watchdog;
    this.selectCard = selectCard;
  }

  /** Throws if the device has failed or the communicator is gone. Hold the watchdog's lock. */
  void requireOpen() {
    watchdog.check();
    if (teardown != null) {
      throw new IllegalStateException("this communicator is closed");
    }
  }

  /** Returns a call's status, or throws the device's first failure. */
  int call(String name, IntSupplier call) {
    CompletableFuture<Integer> status;
    synchronized (watchdog) {
      requireOpen();
      status = CompletableFuture.supplyAsync(call::getAsInt, task -> start(name, task));
      latest = status;
    }
    watchdog.await(name, status::isDone);
    return status.join();
  }

  /** Starts the call that frees the communicator, unless one has been started. */
  void tearDown(String name, Runnable call) {
    synchronized (watchdog) {
      if (teardown == null) {
        CompletableFuture<Integer> before = latest.exceptionally(_ -> 0);
        teardown =
            start(
                name,
                () -> {
                  before.join();
                  call.run();
                });
      }
    }
  }

  /** Whether the teardown has ended within {@code patience}. */
  boolean awaitTeardown(Duration patience) throws InterruptedException {
    return Objects.requireNonNull(teardown).join(patience);
  }

  private Thread start(String name, Runnable task) {
    return Thread.ofPlatform()
        .name("zero4j-" + name)
        .daemon()
        .start(
            () -> {
              selectCard.run();
              task.run();
            });
  }
}
