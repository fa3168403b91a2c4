package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudart.cudaDeviceGetStreamPriorityRange;
import static org.bytedeco.cuda.global.cudart.cudaEventRecord;
import static org.bytedeco.cuda.global.cudart.cudaStreamCreateWithPriority;
import static org.bytedeco.cuda.global.cudart.cudaStreamDestroy;
import static org.bytedeco.cuda.global.cudart.cudaStreamNonBlocking;
import static org.bytedeco.cuda.global.cudart.cudaStreamQuery;
import static org.bytedeco.cuda.global.cudart.cudaStreamWaitEvent;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.List;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.jspecify.annotations.Nullable;

/** A {@code cudaStream_t}, with the workspace that libraries share while they run on it. */
final class CudaStream implements Stream {
  /** What cuBLAS asks for on Hopper and later. */
  static final long WORKSPACE_BYTES = 32L << 20;

  private final CudaDevice device;
  private final String name;
  private final CUstream_st handle;
  private final boolean owned;
  private final List<Long> workspaces = new ArrayList<>();
  private final MemoryArena mailboxes = new MemoryArena();
  private @Nullable HostCalls hostCalls;
  private long workspaceBytes;
  private long counters;
  private boolean closed;

  CudaStream(CudaDevice device, String name, CUstream_st handle, boolean owned) {
    this.device = device;
    this.name = name;
    this.handle = handle;
    this.owned = owned;
  }

  static CUstream_st create(boolean urgent) {
    int[] least = {0};
    int[] greatest = {0};
    Status.cuda(
        cudaDeviceGetStreamPriorityRange(least, greatest), "cudaDeviceGetStreamPriorityRange");
    CUstream_st handle = new CUstream_st();
    Status.cuda(
        cudaStreamCreateWithPriority(
            handle, cudaStreamNonBlocking, urgent ? greatest[0] : least[0]),
        "cudaStreamCreateWithPriority");
    return handle;
  }

  static CudaStream of(Stream stream) {
    if (stream instanceof CudaStream ours) {
      return ours;
    }
    throw new IllegalArgumentException("stream " + stream.name() + " is not a CUDA stream");
  }

  @Override
  public String name() {
    return name;
  }

  CudaDevice device() {
    return device;
  }

  boolean isClosed() {
    return closed;
  }

  CUstream_st handle() {
    if (closed) {
      throw new IllegalStateException("stream " + name + " is closed");
    }
    return handle;
  }

  /**
   * The address of at least {@code bytes}. An outgrown workspace stays, since graphs may use it.
   */
  long workspace(long bytes) {
    if (workspaceBytes == 0 || bytes > workspaceBytes) {
      long size = Math.max(bytes, WORKSPACE_BYTES);
      workspaces.add(CudaMemory.malloc(size));
      workspaceBytes = size;
    }
    return workspaces.getLast();
  }

  /** The address of this stream's {@link Launch.Counters}. */
  long counters() {
    if (counters == 0) {
      counters = CudaMemory.constant(new int[Launch.Counters.WORDS]);
      workspaces.addFirst(counters);
    }
    return counters;
  }

  /** What runs this stream's host tasks. It starts with the first of them. */
  HostCalls hostCalls() {
    if (hostCalls == null) {
      Buffer words =
          mailboxes.reserve(Placement.STAGING, Category.BUFFERS, DataType.INT64, HostCalls.WORDS);
      mailboxes.commit(device);
      hostCalls = new HostCalls(name, words, device.watchdog());
    }
    return hostCalls;
  }

  @Override
  public void launch(Op op) {
    try {
      prepare(op, false).run();
    } catch (RunFailedException e) {
      throw device.watchdog().fail(e);
    }
  }

  /** Does all that cannot be captured, and returns the call that queues {@code op} here. */
  Runnable prepare(Op op, boolean replayed) {
    Runnable call;
    try {
      call = device.prepare(op, this, replayed);
    } catch (RunFailedException e) {
      throw named(op, e);
    }
    return () -> {
      try {
        device.watchdog().guard(op.name(), call);
      } catch (RunFailedException e) {
        throw named(op, e);
      }
    };
  }

  private RunFailedException named(Op op, RunFailedException e) {
    return new RunFailedException(op.name() + " on stream " + name + ": " + e.getMessage(), e);
  }

  @Override
  public void record(Event event) {
    device
        .watchdog()
        .guard(
            "cudaEventRecord",
            () ->
                Status.cuda(
                    cudaEventRecord(CudaEvent.of(event).handle(), handle()), "cudaEventRecord"));
  }

  @Override
  public void await(Event event) {
    device
        .watchdog()
        .guard(
            "cudaStreamWaitEvent",
            () ->
                Status.cuda(
                    cudaStreamWaitEvent(handle(), CudaEvent.of(event).handle(), 0),
                    "cudaStreamWaitEvent"));
  }

  @Override
  public void synchronize() {
    device
        .watchdog()
        .await("stream " + name, () -> Status.done(cudaStreamQuery(handle()), "cudaStreamQuery"));
  }

  @Override
  public void close() {
    if (closed) {
      return;
    }
    if (hostCalls != null) {
      // A graph on another stream may still hold some of this one's tasks.
      device.watchdog().quietly(device::synchronize);
      hostCalls.close();
      device.watchdog().guard("cudaFreeHost", mailboxes::close);
    }
    if (owned) {
      device.watchdog().quietly(this::synchronize);
      device.forget(this);
      Status.freed(cudaStreamDestroy(handle), "cudaStreamDestroy");
    }
    closed = true;
    workspaces.forEach(
        address -> device.watchdog().guard("cudaFree", () -> CudaMemory.free(address)));
  }
}
