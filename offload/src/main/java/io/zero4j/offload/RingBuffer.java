package io.zero4j.offload;

import io.zero4j.offload.disk.SwapFile;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Hands out the next stretch of a buffer, round and round. Nothing is ever given back: the schedule
 * holds each op until the earlier users of its bytes are done, so the ring's size is simply how far
 * a lane can run ahead.
 */
final class RingBuffer {
  private final Placement placement;
  private long capacityBytes;
  private @Nullable Buffer memory;
  private long cursor;

  RingBuffer(Placement placement) {
    this.placement = placement;
  }

  /** Makes it at least this large, before {@link #reserve}. */
  void require(long bytes) {
    capacityBytes = Math.max(capacityBytes, Sizes.roundUp(bytes, SwapFile.PAGE_BYTES));
  }

  void reserve(MemoryArena arena) {
    if (capacityBytes > 0) {
      memory = arena.reservePages(placement, Category.BUFFERS, capacityBytes);
    }
  }

  /** A buffer that starts on a page, and holds anything. */
  Buffer take(DataType type, long elements) {
    long bytes = elements * type.bytes();
    if (cursor + bytes > capacityBytes) {
      cursor = 0;
    }
    Buffer taken = Objects.requireNonNull(memory).slice(cursor, bytes).as(type);
    cursor += Sizes.roundUp(bytes, SwapFile.PAGE_BYTES);
    return taken;
  }
}
