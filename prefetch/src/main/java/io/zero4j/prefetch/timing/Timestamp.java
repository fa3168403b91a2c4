package io.zero4j.prefetch.timing;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.VarHandle;
import java.util.List;

/**
 * Appends the device's clock, in nanoseconds, to a ring in pinned memory. Unlike a timing event it
 * works inside a graph, however often that is replayed. The ring is its stream's alone, so it needs
 * no event.
 */
record Timestamp(Buffer ring, Buffer cursor) implements KernelOp {
  private static final VarHandle TIME = ValueLayout.JAVA_LONG.varHandle();

  @Override
  public void declare(Accesses accesses) {
    accesses.writes(ring, cursor);
  }

  @Override
  public void run(Workers workers) {
    long written = cursor.segment().get(ValueLayout.JAVA_LONG, 0);
    cursor.segment().set(ValueLayout.JAVA_LONG, 0, written + 1);
    TIME.setVolatile(ring.segment(), offset(written), System.nanoTime() | 1);
  }

  /**
   * Takes stamp number {@code index} out of the ring, on the host; 0 if it has not been made yet.
   */
  long take(long index) {
    long time = (long) TIME.getVolatile(ring.segment(), offset(index));
    if (time != 0) {
      TIME.setVolatile(ring.segment(), offset(index), 0L);
    }
    return time;
  }

  private long offset(long index) {
    return index % ring.elements() * Long.BYTES;
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        Kernel.of(Timestamp.class, "stamp.cu", "stamp")
            .launch(1, 1, ring, ring.elements(), cursor));
  }
}
