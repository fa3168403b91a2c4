package io.zero4j.offload;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;

/** A buffer and where it is. On the CPU device its address alone would not tell. */
record Stored(Tier tier, Buffer buffer) {
  static Stored onDevice(Buffer buffer) {
    return new Stored(Tier.DEVICE, buffer);
  }

  Stored slice(long first, long count) {
    return new Stored(tier, buffer.slice(first, count));
  }

  long elements() {
    return buffer.elements();
  }

  DataType type() {
    return buffer.type();
  }
}
