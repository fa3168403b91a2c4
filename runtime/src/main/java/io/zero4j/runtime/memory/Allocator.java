package io.zero4j.runtime.memory;

import io.zero4j.runtime.host.PosixFile;
import java.lang.foreign.MemorySegment;

/** The source of an arena's memory. */
public interface Allocator {
  /** The alignment of every allocation, and of every buffer that an arena hands out. */
  int ALIGNMENT_BYTES = 256;

  /** The alignment of a {@link Placement#PINNED} allocation, as direct I/O needs it. */
  int PAGE_BYTES = PosixFile.PAGE_BYTES;

  /**
   * Zeroed memory, and the action that frees it.
   *
   * @param onHost whether Java may touch {@code memory}; if not, only its address means anything
   */
  record Allocation(MemorySegment memory, boolean onHost, Runnable free) {}

  /**
   * Takes {@code bytes}, at least 1, and returns once they are zero.
   *
   * @throws io.zero4j.runtime.BadInputException if there is not that much
   */
  Allocation allocate(Placement placement, long bytes);

  /** The device memory that can still be allocated. */
  long freeBytes();
}
