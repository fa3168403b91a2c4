package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;

/**
 * A borrowed unit. Its buffers have the training precision and keep their addresses for the
 * engine's life, but hold this unit's values only until the lease is closed.
 *
 * <p>Asking for a parameter of another unit, or for a gradient of a frozen parameter or in a
 * forward lease, throws {@link io.zero4j.runtime.BadInputException}.
 */
public interface Lease extends AutoCloseable {
  /**
   * Where a gradient goes.
   *
   * @param buffer one element for each of the parameter's
   * @param add whether to add to what the buffer holds; if not, it holds anything and every element
   *     must be written
   */
  record Gradient(Buffer buffer, boolean add) {}

  /**
   * The whole weights of one of the unit's parameters, to read. Use {@link Engine#writeWeights} to
   * change them.
   */
  Buffer weights(Parameter parameter);

  /**
   * Claims a trainable parameter's gradient in a backward lease; call it once for each
   * contribution. The gradient of a parameter that is never claimed is zero.
   */
  Gradient gradient(Parameter parameter);

  /** Gives the unit back, after which the other methods throw. Closing again does nothing. */
  @Override
  void close();
}
