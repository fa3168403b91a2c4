package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;

/**
 * A borrowed unit. Its buffers have the training precision and keep their addresses for the
 * engine's life, but hold this unit's values only until the lease is closed.
 */
public interface Lease extends AutoCloseable {
  /**
   * Where a gradient goes.
   *
   * @param add whether to add to what the buffer holds; if not, it holds anything and every element
   *     must be written
   */
  record Gradient(Buffer buffer, boolean add) {}

  /** The whole weights of one of the unit's parameters, to read. */
  Buffer weights(Parameter parameter);

  /**
   * Claims a trainable parameter's gradient in a backward lease; call it once for each
   * contribution. The gradient of a parameter that is never claimed is zero.
   */
  Gradient gradient(Parameter parameter);

  /** Gives the unit back. */
  @Override
  void close();
}
