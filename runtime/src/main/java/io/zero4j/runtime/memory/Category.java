package io.zero4j.runtime.memory;

import java.util.Locale;

/** What memory is for. The first three are the lasting model state of the ZeRO paper. */
public enum Category {
  PARAMETERS,
  GRADIENTS,
  /** Moments, and the fp32 masters of 16-bit weights. */
  OPTIMIZER,
  /** Gather, reduce and staging slots. */
  BUFFERS,
  ACTIVATIONS;

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
