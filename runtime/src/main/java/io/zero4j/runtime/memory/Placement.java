package io.zero4j.runtime.memory;

/** Where an allocation lives. On the CPU device all of these are ordinary host memory. */
public enum Placement {
  DEVICE,
  /** Device memory of the kind that a communicator can register. */
  COLLECTIVE,
  /** Pinned host memory that kernels can also address: batches, metrics and the like in transit. */
  STAGING;

  public boolean isOnDevice() {
    return this == DEVICE || this == COLLECTIVE;
  }
}
