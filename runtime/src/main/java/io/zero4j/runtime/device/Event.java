package io.zero4j.runtime.device;

/** A point in a stream. One that was never recorded counts as done. */
public interface Event extends AutoCloseable {
  /** Blocks the host until the point is reached. A wait for a peer has a deadline. */
  void synchronize();

  @Override
  void close();
}
