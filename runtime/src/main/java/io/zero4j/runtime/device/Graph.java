package io.zero4j.runtime.device;

import java.util.Optional;

/**
 * Recorded commands that run again with one launch. Close it before the communicators that it uses.
 */
public interface Graph extends AutoCloseable {
  /** Queues the whole graph on the stream that it was made from. */
  void launch();

  /** The graph in Graphviz's language, where the back end can print it. */
  default Optional<String> describe() {
    return Optional.empty();
  }

  @Override
  void close();
}
