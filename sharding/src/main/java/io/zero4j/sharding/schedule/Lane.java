package io.zero4j.sharding.schedule;

import java.util.Locale;

/** The kind of work that an op is. A schedule decides which lanes share a stream. */
public enum Lane {
  COMPUTE,
  /** Compute that the next ops do not need, such as the gradients of weights. */
  ASIDE,
  /** Updating weights and gathering them. */
  GATHER,
  REDUCE,
  /** The first hop of a reduction that has two, which overlaps the second hop of the one before. */
  REDUCE_IN_NODE,
  COPY_IN,
  COPY_OUT,
  /** Java bodies that run on the host even when the device is a GPU. */
  HOST,
  /** Host work too, apart so that reading, updating and writing overlap. */
  DISK_READ,
  DISK_WRITE;

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT).replace('_', ' ');
  }
}
