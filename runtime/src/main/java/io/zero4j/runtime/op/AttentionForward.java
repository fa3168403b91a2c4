package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;

/**
 * Causal self-attention that never stores its scores.
 *
 * @param statistics fp32: the log of each softmax's denominator, which backward needs
 */
public record AttentionForward(
    AttentionShape shape, Buffer packed, Buffer output, Buffer statistics) implements HostOp {
  @Override
  public void declare(Accesses accesses) {
    accesses.reads(packed).writes(output, statistics);
  }

  @Override
  public void run(Workers workers) {
    HostAttention.run(this, workers);
  }

  @Override
  public long flops() {
    return 2 * shape.productFlops();
  }
}
