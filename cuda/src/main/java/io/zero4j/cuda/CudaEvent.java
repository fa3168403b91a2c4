package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudart.cudaEventCreateWithFlags;
import static org.bytedeco.cuda.global.cudart.cudaEventDestroy;
import static org.bytedeco.cuda.global.cudart.cudaEventElapsedTime;
import static org.bytedeco.cuda.global.cudart.cudaEventQuery;

import io.zero4j.runtime.device.Event;
import org.bytedeco.cuda.cudart.CUevent_st;

/** A {@code cudaEvent_t}. */
final class CudaEvent implements Event {
  private final Watchdog watchdog;
  private final CUevent_st handle = new CUevent_st();
  private boolean closed;

  CudaEvent(Watchdog watchdog, int flags) {
    this.watchdog = watchdog;
    Status.cuda(cudaEventCreateWithFlags(handle, flags), "cudaEventCreateWithFlags");
  }

  static CudaEvent of(Event event) {
    if (event instanceof CudaEvent ours) {
      return ours;
    }
    throw new IllegalArgumentException(event + " is not a CUDA event");
  }

  CUevent_st handle() {
    if (closed) {
      throw new IllegalStateException("this event is closed");
    }
    return handle;
  }

  @Override
  public void synchronize() {
    watchdog.await("an event", () -> Status.done(cudaEventQuery(handle()), "cudaEventQuery"));
  }

  /** Waits for this event. Both events must have been made with timing. */
  float millisSince(CudaEvent start) {
    synchronize();
    float[] millis = {0};
    Status.cuda(cudaEventElapsedTime(millis, start.handle(), handle()), "cudaEventElapsedTime");
    return millis[0];
  }

  @Override
  public void close() {
    if (!closed) {
      closed = true;
      Status.freed(cudaEventDestroy(handle), "cudaEventDestroy");
    }
  }
}
