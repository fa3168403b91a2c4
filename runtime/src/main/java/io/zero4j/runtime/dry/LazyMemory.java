package io.zero4j.runtime.dry;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Sizes;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Zeroed host memory that costs nothing until it is touched, so that a job of any size can be laid
 * out.
 */
final class LazyMemory {
  private static final int READ_AND_WRITE = 0x3;
  private static final int PRIVATE_ANONYMOUS_UNRESERVED = 0x4022;
  private static final MethodHandle MAP =
      function(
          "mmap",
          FunctionDescriptor.of(
              ValueLayout.ADDRESS,
              ValueLayout.ADDRESS,
              ValueLayout.JAVA_LONG,
              ValueLayout.JAVA_INT,
              ValueLayout.JAVA_INT,
              ValueLayout.JAVA_INT,
              ValueLayout.JAVA_LONG));
  private static final MethodHandle UNMAP =
      function("munmap", FunctionDescriptor.ofVoid(ValueLayout.ADDRESS, ValueLayout.JAVA_LONG));

  private LazyMemory() {}

  static Allocator.Allocation allocate(long bytes) {
    MemorySegment start =
        (MemorySegment)
            Objects.requireNonNull(
                call(
                    MAP,
                    MemorySegment.NULL,
                    bytes,
                    READ_AND_WRITE,
                    PRIVATE_ANONYMOUS_UNRESERVED,
                    -1,
                    0L));
    if (start.address() == -1) {
      throw new BadInputException(
          "the job's batches alone take " + Sizes.format(bytes) + ": use smaller micro-batches");
    }
    return new Allocator.Allocation(
        start.reinterpret(bytes), true, () -> call(UNMAP, start, bytes));
  }

  private static MethodHandle function(String name, FunctionDescriptor signature) {
    return Linker.nativeLinker()
        .downcallHandle(Linker.nativeLinker().defaultLookup().findOrThrow(name), signature);
  }

  private static @Nullable Object call(MethodHandle function, Object... arguments) {
    try {
      return function.invokeWithArguments(arguments);
    } catch (Throwable failure) {
      throw new RunFailedException("cannot map memory: " + failure, failure);
    }
  }
}
