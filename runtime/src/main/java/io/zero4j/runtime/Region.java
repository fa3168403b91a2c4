package io.zero4j.runtime;

import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * One allocation, which buffers can view before it exists. That lets a whole job be laid out, and
 * refused if it is too large, before any memory is taken.
 */
@Internal
public final class Region {
  private volatile @Nullable MemorySegment memory;
  private boolean onHost;

  /** Puts memory behind the region's buffers. */
  public void bind(MemorySegment memory, boolean onHost) {
    this.onHost = onHost;
    this.memory = memory;
  }

  /** Makes every later use of the region's buffers an exception instead of a wild access. */
  public void unbind() {
    memory = null;
  }

  long address() {
    return bound().address();
  }

  boolean onHost() {
    return memory != null && onHost;
  }

  MemorySegment segment() {
    MemorySegment bound = bound();
    if (!onHost) {
      throw new IllegalStateException(
          "this buffer is not in host memory: use its address on the device");
    }
    return bound;
  }

  private MemorySegment bound() {
    MemorySegment bound = memory;
    if (bound == null) {
      throw new IllegalStateException("this buffer has no memory: its engine is not open");
    }
    return bound;
  }
}
