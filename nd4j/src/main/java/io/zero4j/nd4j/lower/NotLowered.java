package io.zero4j.nd4j.lower;

import io.zero4j.runtime.BadInputException;

/** Something in a batch, such as a mask, that a layer's lowering does not handle. */
final class NotLowered extends BadInputException {
  private static final long serialVersionUID = 1;

  /** {@code what} ends the sentence "zero4j's kernels do not take". */
  NotLowered(String what) {
    super("zero4j's kernels do not take " + what);
  }
}
