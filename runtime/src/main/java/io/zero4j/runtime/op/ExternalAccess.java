package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import java.util.List;

/**
 * Does nothing, and stands for work that a caller does outside any stream of ours, so that other
 * ops are ordered around it.
 */
public record ExternalAccess(String name, List<Buffer> reads, List<Buffer> writes)
    implements HostOp {
  @Override
  public void declare(Accesses accesses) {
    reads.forEach(accesses::reads);
    writes.forEach(accesses::writes);
  }

  @Override
  public void run(Workers workers) {}
}
