package io.zero4j.runtime.mpi;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/**
 * An MPI communicator with the only memory that its collectives touch. A collective that has been
 * given up cannot be cancelled, so it must never hold an address in an engine's arena.
 */
record MpiChannel(
    MemorySegment handle,
    Arena arena,
    MemorySegment out,
    MemorySegment in,
    MemorySegment request,
    MemorySegment done) {
  private static final long LEAST_BYTES = 4 << 20;
  private static final long LEAST_BYTES_PER_MEMBER = 4096;
  private static final long ALIGNMENT_BYTES = 64;

  @SuppressWarnings("MustBeClosedChecker") // The arena lives until close().
  static MpiChannel of(MemorySegment handle, int members) {
    Arena arena = Arena.ofShared();
    long bytes = Math.max(LEAST_BYTES, members * LEAST_BYTES_PER_MEMBER);
    return new MpiChannel(
        handle,
        arena,
        arena.allocate(bytes, ALIGNMENT_BYTES),
        arena.allocate(bytes, ALIGNMENT_BYTES),
        arena.allocate(ValueLayout.ADDRESS),
        arena.allocate(ValueLayout.JAVA_INT));
  }

  /** The most bytes that one round moves for each member: whole elements of any type. */
  long roundBytes(int members) {
    return in.byteSize() / members / ALIGNMENT_BYTES * ALIGNMENT_BYTES;
  }
}
