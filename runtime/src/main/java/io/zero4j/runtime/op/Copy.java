package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import java.lang.foreign.MemorySegment;

/** Copies bytes, within the device or between it and pinned host memory. */
public record Copy(Buffer from, Buffer to) implements HostOp {
  public Copy {
    if (from.bytes() != to.bytes()) {
      throw new IllegalArgumentException("cannot copy " + from + " to " + to);
    }
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(from).writes(to);
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(
        from.bytes(),
        1 << 20,
        (first, end, _) ->
            MemorySegment.copy(from.segment(), first, to.segment(), first, end - first));
  }
}
