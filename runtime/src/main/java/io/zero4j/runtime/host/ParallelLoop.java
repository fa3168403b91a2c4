package io.zero4j.runtime.host;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/** One call of {@link Workers#ranges}: ranges that any thread may take, each once. */
final class ParallelLoop {
  private final long count;
  private final long grain;
  private final Workers.Range body;
  private final AtomicLong next = new AtomicLong();
  private final AtomicLong unfinished;
  private final CountDownLatch finished = new CountDownLatch(1);
  private final AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();

  ParallelLoop(long count, long grain, Workers.Range body) {
    this.count = count;
    this.grain = grain;
    this.body = body;
    unfinished = new AtomicLong(Math.ceilDiv(count, grain));
  }

  boolean hasWork() {
    return next.get() < count;
  }

  boolean isFinished() {
    return unfinished.get() == 0;
  }

  /** Takes ranges until none is left. After a failure the rest are passed over. */
  void work(Scratch scratch) {
    for (long first = next.getAndAdd(grain); first < count; first = next.getAndAdd(grain)) {
      try {
        if (failure.get() == null) {
          body.run(first, Math.min(count, first + grain), scratch);
        }
      } catch (RuntimeException | Error cause) {
        failure.compareAndSet(null, cause);
      }
      if (unfinished.decrementAndGet() == 0) {
        finished.countDown();
      }
    }
  }

  /**
   * Waits for the ranges that other threads have taken, and throws the first failure. An interrupt
   * does not end the wait, since the caller may free what those threads are writing.
   */
  void finish() {
    boolean interrupted = false;
    while (!isFinished()) {
      try {
        finished.await();
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
    switch (failure.get()) {
      case RuntimeException cause -> throw cause;
      case Error cause -> throw cause;
      case null, default -> {}
    }
  }
}
