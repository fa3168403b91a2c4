package io.zero4j.runtime.memory;

/** Where a reservation lives. On the CPU device all but the disk are ordinary host memory. */
public enum Placement {
  DEVICE,
  /** Device memory of the kind that a communicator can register. */
  COLLECTIVE,
  /** Pinned host memory that kernels can also address: batches, metrics and the like in transit. */
  STAGING,
  /** Pinned host memory for offloaded state. */
  PINNED,
  /** Ordinary host memory for offloaded state, which a GPU cannot reach. */
  PAGEABLE,
  /** Swap files. An arena only books them. */
  DISK
}
