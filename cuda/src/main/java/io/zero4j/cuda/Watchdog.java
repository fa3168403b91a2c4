package io.zero4j.cuda;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.ControlChannel;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A device's host waits and its first failure. A collective whose peer is gone never ends, so no
 * wait blocks inside CUDA: each polls, and a failure aborts every communicator.
 *
 * <p>A launch does block inside CUDA once the queue behind such a collective is full. While there
 * are peers, a watchdog thread therefore looks for the same failures. All calls on communicators
 * hold this object's lock, so that none meets an abort, except for the {@link BlockingCalls}.
 */
final class Watchdog implements AutoCloseable {
  /** A communicator. Both methods are called with the lock held, and neither may block. */
  interface Peer {
    /** Throws {@link RunFailedException} if it has failed. */
    void poll();

    void startAbort();
  }

  private static final Logger LOG = LoggerFactory.getLogger(Watchdog.class);

  /** Parking oversleeps by some 60 microseconds, which a short step cannot afford. */
  private static final long SPIN_NANOS = 20_000_000;

  private static final long POLL_NANOS = 1_000_000;
  private static final long WATCHDOG_NANOS = 200_000_000;

  /** The deadline of a process that has no connection to its peers but NCCL's. */
  private record Untied(Duration timeout) implements ControlChannel {
    @Override
    public Wait begin(String what) {
      long start = System.nanoTime();
      return new Wait() {
        @Override
        public void check() {
          if (System.nanoTime() - start > timeout.toNanos()) {
            throw new RunFailedException(
                "timed out after %s s in %s: another rank has stopped, is stuck, or issued different collectives"
                    .formatted(timeout.toMillis() / 1000.0, what));
          }
        }

        @Override
        public void close() {}
      };
    }

    @Override
    public void check() {}

    @Override
    public RunFailedException fail(Throwable cause) {
      return report(cause);
    }
  }

  private volatile ControlChannel controlChannel;
  private final List<Peer> peers = new ArrayList<>();
  private volatile @Nullable Throwable failure;
  private volatile ControlChannel.@Nullable Wait running;
  private volatile boolean closed;
  private boolean watched;

  Watchdog(Duration timeout) {
    controlChannel = new Untied(timeout);
  }

  void tie(ControlChannel job) {
    controlChannel = job;
  }

  Duration timeout() {
    return controlChannel.timeout();
  }

  synchronized void add(Peer peer) {
    peers.add(peer);
    if (failed()) {
      peer.startAbort();
    } else if (!watched) {
      watched = true;
      Thread.ofPlatform().name("zero4j-nccl-watchdog").daemon().start(this::watch);
    }
  }

  synchronized void remove(Peer peer) {
    peers.remove(peer);
  }

  /** Returns once {@code done} holds, or throws the device's first failure. */
  void await(String what, BooleanSupplier done) {
    long start = System.nanoTime();
    long polled = start;
    try (ControlChannel.Wait wait = controlChannel.begin(what)) {
      check();
      while (!done.getAsBoolean()) {
        long now = System.nanoTime();
        if (now - polled > POLL_NANOS) {
          polled = now;
          poll(wait);
        }
        if (now - start < SPIN_NANOS) {
          Thread.onSpinWait();
        } else {
          LockSupport.parkNanos(Math.min((now - start) / 4000, POLL_NANOS));
        }
      }
      // An aborted collective also ends, and leaves wrong values behind.
      poll(null);
    } catch (RunFailedException e) {
      throw fail(new RunFailedException("waiting for " + what + ": " + e.getMessage(), e));
    }
  }

  /** Runs a wait on behalf of a close, which returns whatever happens. */
  void quietly(Runnable wait) {
    boolean known = failed();
    try {
      wait.run();
    } catch (RunFailedException e) {
      if (!known) {
        LOG.warn("While closing: {}", e.getMessage());
      }
    }
  }

  /** Makes a call that may block behind a collective, under the watchdog's deadline. */
  void guard(String what, Runnable call) {
    try (ControlChannel.Wait wait = controlChannel.begin(what)) {
      running = wait;
      call.run();
    } finally {
      running = null;
    }
  }

  boolean failed() {
    return failure != null;
  }

  /** Throws the first failure, if there has been one. */
  void check() {
    Throwable first = failure;
    if (first != null) {
      throw report(first);
    }
  }

  /** Fails the device, from any thread, and returns its first failure for the caller to throw. */
  synchronized RunFailedException fail(Throwable cause) {
    Throwable first = failure;
    if (first == null) {
      // The peers hear of it before the abort, which would make them fail for a lesser reason.
      first = controlChannel.fail(cause);
      failure = first;
      peers.forEach(Peer::startAbort);
    }
    return report(first);
  }

  /** A new exception each time, since try-with-resources cannot add one to itself. */
  private static RunFailedException report(Throwable first) {
    return new RunFailedException(
        Objects.requireNonNullElse(first.getMessage(), first.toString()), first);
  }

  private synchronized void poll(ControlChannel.@Nullable Wait wait) {
    check();
    controlChannel.check();
    for (Peer peer : peers) {
      peer.poll();
    }
    if (wait != null && !peers.isEmpty()) {
      wait.check();
    }
  }

  private void watch() {
    while (!closed && !failed()) {
      LockSupport.parkNanos(WATCHDOG_NANOS);
      try {
        poll(running);
      } catch (RunFailedException e) {
        LOG.debug("The watchdog aborted the communicators", fail(e));
      }
    }
  }

  @Override
  public void close() {
    closed = true;
  }
}
