package io.zero4j.offload;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;

/** A buffer and where it is. On the CPU device its address alone would not tell. */
record StoredBuffer(Tier tier, Buffer buffer) {
  static StoredBuffer onDevice(Buffer buffer) {
    return new StoredBuffer(Tier.DEVICE, buffer);
  }

  StoredBuffer slice(long first, long count) {
    return new StoredBuffer(tier, buffer.slice(first, count));
  }

  long elements() {
    return buffer.elements();
  }

  DataType type() {
    return buffer.type();
  }
}
