package io.zero4j.runtime.device;

import io.zero4j.runtime.op.Op;

/** A queue of work that runs in order, and apart from the host and other streams. */
public interface Stream extends AutoCloseable {
  String name();

  void launch(Op op);

  /** Makes {@code event} stand for all work queued here so far, in place of what it stood for. */
  void record(Event event);

  /**
   * Holds later work until that which {@code event} now stands for is done. The host does not wait.
   */
  void await(Event event);

  /** Blocks the host until all queued work is done. A wait for a peer has a deadline. */
  void synchronize();

  /** Waits for the queued work, or its failure, and frees the stream. */
  @Override
  void close();
}
