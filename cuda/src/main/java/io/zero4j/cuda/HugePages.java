package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.host.CFunction;
import io.zero4j.runtime.memory.Sizes;
import java.lang.foreign.Arena;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.Optional;
import java.util.stream.LongStream;

/**
 * Host memory for offloaded state. Pinning costs by the page, so registering huge pages is several
 * times as fast as {@code cudaHostAlloc}. Where the kernel has none to give, small ones serve.
 */
final class HugePages {
  private static final long PAGE_BYTES = 2L << 20;
  private static final int MADV_HUGEPAGE = 14;

  private static final SymbolLookup LIBC = Linker.nativeLinker().defaultLookup();
  private static final CFunction ALLOCATE =
      CFunction.of(LIBC, "posix_memalign", ADDRESS, JAVA_LONG, JAVA_LONG);
  private static final CFunction ADVISE =
      CFunction.of(LIBC, "madvise", ADDRESS, JAVA_LONG, JAVA_INT);
  private static final CFunction FREE = CFunction.of(LIBC, "free", ADDRESS);

  private HugePages() {}

  /** Zeroed whole pages that cover {@code bytes}, or nothing if the host does not have them. */
  static Optional<MemorySegment> allocate(long bytes) {
    long size = Sizes.roundUp(bytes, PAGE_BYTES);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment address = arena.allocate(ADDRESS);
      // Linux promises more than it has, and kills whoever touches it.
      if (size > HostMemory.freeBytes() || ALLOCATE.call(address, PAGE_BYTES, size) != 0) {
        return Optional.empty();
      }
      MemorySegment memory = address.get(ADDRESS, 0).reinterpret(size);
      ADVISE.call(memory, size, MADV_HUGEPAGE);
      LongStream.range(0, size / PAGE_BYTES)
          .parallel()
          .forEach(page -> memory.asSlice(page * PAGE_BYTES, PAGE_BYTES).fill((byte) 0));
      return Optional.of(memory);
    }
  }

  static void free(MemorySegment memory) {
    FREE.call(memory);
  }
}
