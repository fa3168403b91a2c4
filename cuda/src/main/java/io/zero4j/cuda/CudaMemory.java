package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.bytedeco.cuda.global.cudart.cudaErrorMemoryAllocation;
import static org.bytedeco.cuda.global.cudart.cudaFree;
import static org.bytedeco.cuda.global.cudart.cudaFreeHost;
import static org.bytedeco.cuda.global.cudart.cudaGetLastError;
import static org.bytedeco.cuda.global.cudart.cudaHostAlloc;
import static org.bytedeco.cuda.global.cudart.cudaHostAllocMapped;
import static org.bytedeco.cuda.global.cudart.cudaHostAllocPortable;
import static org.bytedeco.cuda.global.cudart.cudaHostRegister;
import static org.bytedeco.cuda.global.cudart.cudaHostRegisterMapped;
import static org.bytedeco.cuda.global.cudart.cudaHostRegisterPortable;
import static org.bytedeco.cuda.global.cudart.cudaHostUnregister;
import static org.bytedeco.cuda.global.cudart.cudaMalloc;
import static org.bytedeco.cuda.global.cudart.cudaMemGetInfo;
import static org.bytedeco.cuda.global.cudart.cudaMemcpy;
import static org.bytedeco.cuda.global.cudart.cudaMemcpyAsync;
import static org.bytedeco.cuda.global.cudart.cudaMemcpyDefault;
import static org.bytedeco.cuda.global.cudart.cudaMemsetAsync;
import static org.bytedeco.cuda.global.cudart.cudaStreamDestroy;
import static org.bytedeco.cuda.global.cudart.cudaStreamQuery;
import static org.bytedeco.cuda.global.cudart.cudaStreamSynchronize;
import static org.bytedeco.cuda.global.nccl.ncclMemAlloc;
import static org.bytedeco.cuda.global.nccl.ncclMemFree;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.OptionalLong;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.bytedeco.javacpp.SizeTPointer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Device memory, NCCL's memory and pinned host memory. */
final class CudaMemory implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(CudaMemory.class);

  /** Kept back for what arrives after the arenas: workspaces, kernels' code and graphs. */
  private static final long LIBRARY_BYTES = 256L << 20;

  private final Watchdog watchdog;
  private final CUstream_st zeroing = CudaStream.create(false);
  private boolean ncclRefused;

  CudaMemory(Watchdog watchdog) {
    this.watchdog = watchdog;
  }

  Allocator.Allocation allocate(Placement placement, long bytes) {
    return switch (placement) {
      case DEVICE -> plain(bytes);
      case COLLECTIVE -> registrable(bytes);
      case STAGING -> pinned(bytes);
      case PINNED -> registered(bytes);
      case PAGEABLE -> HostMemory.allocate(bytes);
      case DISK -> throw new IllegalArgumentException("a device has no disk");
    };
  }

  long freeBytes() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment free = arena.allocate(JAVA_LONG);
      MemorySegment total = arena.allocate(JAVA_LONG);
      Status.cuda(
          cudaMemGetInfo(new SizeTPointer(Pointers.at(free)), new SizeTPointer(Pointers.at(total))),
          "cudaMemGetInfo");
      return Math.max(0, free.get(JAVA_LONG, 0) - LIBRARY_BYTES);
    }
  }

  /** Device memory that holds anything, or nothing if there is not that much. */
  static OptionalLong tryMalloc(long bytes) {
    OutPointer memory = new OutPointer();
    int status = cudaMalloc(memory.pointer(), bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return OptionalLong.empty();
    }
    Status.cuda(status, "cudaMalloc");
    return OptionalLong.of(memory.address());
  }

  static long malloc(long bytes) {
    return tryMalloc(bytes)
        .orElseThrow(
            () ->
                new BadInputException(
                    "the GPU does not have "
                        + Sizes.format(bytes)
                        + " free: stop other programs on it, raise zero_optimization.stage, add ranks, or use smaller micro-batches"));
  }

  /** Device memory that holds these values. */
  static long constant(int[] values) {
    long address = malloc((long) values.length * Integer.BYTES);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment from = arena.allocateFrom(JAVA_INT, values);
      Status.cuda(
          cudaMemcpy(Pointers.at(address), Pointers.at(from), from.byteSize(), cudaMemcpyDefault),
          "cudaMemcpy");
    }
    // From pageable memory, that call may return before the values have arrived.
    Status.cuda(cudaStreamSynchronize(new CUstream_st()), "cudaStreamSynchronize");
    return address;
  }

  static void free(long address) {
    Status.freed(cudaFree(Pointers.at(address)), "cudaFree");
  }

  static void copy(Buffer from, Buffer to, CUstream_st stream) {
    if (from.bytes() > 0 && from.address() != to.address()) {
      Status.cuda(
          cudaMemcpyAsync(
              Pointers.at(to.address()),
              Pointers.at(from.address()),
              from.bytes(),
              cudaMemcpyDefault,
              stream),
          "cudaMemcpyAsync");
    }
  }

  static void clear(long address, long bytes, CUstream_st stream) {
    if (bytes > 0) {
      Status.cuda(cudaMemsetAsync(Pointers.at(address), 0, bytes, stream), "cudaMemsetAsync");
    }
  }

  private Allocator.Allocation plain(long bytes) {
    long address = malloc(bytes);
    return zeroed(address, bytes, () -> free(address));
  }

  private Allocator.Allocation registrable(long bytes) {
    OutPointer memory = new OutPointer();
    try {
      Status.nccl(ncclMemAlloc(memory.pointer(), bytes), "ncclMemAlloc");
    } catch (RunFailedException e) {
      cudaGetLastError();
      if (!ncclRefused) {
        ncclRefused = true;
        LOG.warn(
            "Collectives use memory from cudaMalloc, which NCCL may have to copy: {}",
            e.getMessage());
      }
      return plain(bytes);
    }
    return zeroed(
        memory.address(), bytes, () -> Status.freed(ncclMemFree(memory.value()), "ncclMemFree"));
  }

  private Allocator.Allocation zeroed(long address, long bytes, Runnable free) {
    try {
      clear(address, bytes, zeroing);
      watchdog.await(
          "new memory to be zeroed",
          () -> Status.done(cudaStreamQuery(zeroing), "cudaStreamQuery"));
    } catch (RunFailedException e) {
      free.run();
      throw e;
    }
    // A segment of no length turns a host access into an exception instead of a crash.
    return new Allocator.Allocation(MemorySegment.ofAddress(address), false, free);
  }

  /** Under unified addressing, which all 64-bit Linux has, kernels use the host's own address. */
  private static Allocator.Allocation pinned(long bytes) {
    OutPointer memory = new OutPointer();
    int status =
        cudaHostAlloc(memory.pointer(), bytes, cudaHostAllocMapped | cudaHostAllocPortable);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      throw cannotPin(bytes, "free some, or run fewer ranks on this node");
    }
    Status.cuda(status, "cudaHostAlloc");
    MemorySegment segment = MemorySegment.ofAddress(memory.address()).reinterpret(bytes);
    segment.fill((byte) 0);
    return new Allocator.Allocation(
        segment, true, () -> Status.freed(cudaFreeHost(memory.value()), "cudaFreeHost"));
  }

  private static Allocator.Allocation registered(long bytes) {
    MemorySegment memory =
        HugePages.allocate(bytes)
            .orElseThrow(
                () -> cannotPin(bytes, "lower offload_optimizer.ratio, or offload to nvme"));
    try {
      Status.cuda(
          cudaHostRegister(
              Pointers.at(memory),
              memory.byteSize(),
              cudaHostRegisterMapped | cudaHostRegisterPortable),
          "cudaHostRegister");
    } catch (RunFailedException refused) {
      HugePages.free(memory);
      throw cannotPin(
          bytes,
          refused.getMessage()
              + ". Set pin_memory to false in offload_optimizer and offload_param");
    }
    return new Allocator.Allocation(
        memory.asSlice(0, bytes),
        true,
        () -> {
          Status.freed(cudaHostUnregister(Pointers.at(memory)), "cudaHostUnregister");
          HugePages.free(memory);
        });
  }

  private static BadInputException cannotPin(long bytes, String cure) {
    return new BadInputException(
        "cannot pin %s of host memory, with %s free: %s"
            .formatted(Sizes.exact(bytes), Sizes.exact(HostMemory.freeBytes()), cure));
  }

  @Override
  public void close() {
    Status.freed(cudaStreamDestroy(zeroing), "cudaStreamDestroy");
  }
}
