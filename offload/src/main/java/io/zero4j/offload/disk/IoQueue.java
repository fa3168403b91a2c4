package io.zero4j.offload.disk;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Keeps several blocking requests in flight, with a thread for each. */
final class IoQueue implements AutoCloseable {
  /** One request, by its number. */
  @FunctionalInterface
  interface Request {
    void run(long number) throws IOException;
  }

  private final Duration timeout;
  private final ExecutorService threads;

  IoQueue(String name, DiskSettings settings) {
    timeout = settings.timeout();
    threads =
        Executors.newFixedThreadPool(
            settings.requestsInFlight(),
            Thread.ofPlatform().name("zero4j-" + name + "-", 1).daemon().factory());
  }

  /** Returns when all requests have ended, or one has passed the deadline. */
  void run(long count, Request request) throws IOException {
    List<Future<?>> pending = new ArrayList<>();
    for (long number = 0; number < count; number++) {
      long own = number;
      pending.add(
          threads.submit(
              () -> {
                request.run(own);
                return own;
              }));
    }
    // Even after a failure the others must end, since they use memory that is about to be freed.
    Throwable first = null;
    for (Future<?> each : pending) {
      try {
        await(each);
      } catch (ExecutionException e) {
        first = first == null ? e.getCause() : first;
      }
    }
    if (first != null) {
      throw new IOException(first.getMessage(), first);
    }
  }

  /** An interrupt is kept for later, since it cannot stop the disk. */
  private void await(Future<?> request) throws ExecutionException, IOException {
    long deadline = System.nanoTime() + timeout.toNanos();
    boolean interrupted = false;
    try {
      while (true) {
        try {
          request.get(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
          return;
        } catch (InterruptedException e) {
          interrupted = true;
        }
      }
    } catch (TimeoutException e) {
      threads.shutdownNow();
      throw new IOException(
          "the disk did not answer within " + timeout.toMillis() / 1000.0 + " s", e);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  @Override
  public void close() {
    threads.shutdownNow();
  }
}
