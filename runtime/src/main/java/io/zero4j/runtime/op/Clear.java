package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;

/** Sets a buffer to zero. */
public record Clear(Buffer buffer) implements HostOp {
  @Override
  public void declare(Accesses accesses) {
    accesses.writes(buffer);
  }

  @Override
  public void run(Workers workers) {
    buffer.segment().fill((byte) 0);
  }
}
