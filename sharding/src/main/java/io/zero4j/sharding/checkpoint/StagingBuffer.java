package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.component.Wiring;

/** Pinned host memory through which state passes between the shards and a file. */
record StagingBuffer(Buffer bytes, Runnable free) implements AutoCloseable {
  /** Starts and ends on a page, as direct I/O needs. */
  static StagingBuffer open(Wiring wiring, long leastBytes) {
    long size = Sizes.roundUp(Math.max(1, leastBytes), Allocator.PAGE_BYTES);
    Allocator.Allocation memory = wiring.location().device().allocate(Placement.PINNED, size);
    return new StagingBuffer(
        Buffer.wrap(memory.memory().asSlice(0, size), DataType.UINT8), memory.free());
  }

  @Override
  public void close() {
    free.run();
  }
}
