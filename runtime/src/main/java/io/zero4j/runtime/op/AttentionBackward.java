package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;

/**
 * Writes the gradient of an attention's packed input.
 *
 * @param scratch {@link AttentionShape#backwardScratchElements} of fp32
 */
public record AttentionBackward(
    AttentionForward forward, Buffer outputGradient, Buffer packedGradient, Buffer scratch)
    implements HostOp {
  @Override
  public void declare(Accesses accesses) {
    accesses.reads(forward.packed(), forward.output(), forward.statistics(), outputGradient);
    accesses
        .reads(forward.dropoutKeys(), forward.positions())
        .writes(packedGradient)
        .scratch(scratch);
  }

  @Override
  public void run(Workers workers) {
    HostAttention.run(this, workers);
  }

  @Override
  public long flops() {
    return 4 * forward.shape().gemmFlops();
  }
}
