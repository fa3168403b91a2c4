package io.zero4j.runtime.device;

import io.zero4j.runtime.RunFailedException;
import java.time.Duration;

/**
 * A process's connection to the other ranks of its job, apart from the library that carries their
 * collectives. Such a library cannot say who failed or why; this can. Any thread may call it.
 */
public interface ControlChannel {
  /** A wait that needs other ranks, until it is closed. */
  interface Wait extends AutoCloseable {
    /**
     * Returns if there is still reason to wait.
     *
     * @throws RunFailedException if the job has failed, or fails now because the deadline has
     *     passed
     */
    void check();

    @Override
    void close();
  }

  /** The longest wait for a peer. */
  Duration timeout();

  /** Begins a wait. While it lasts, this rank answers with {@code what} when asked where it is. */
  Wait begin(String what);

  /** Throws the job's first failure, if there has been one. */
  void check();

  /** Fails the job, and returns its first failure, which may be another rank's. */
  RunFailedException fail(Throwable cause);
}
