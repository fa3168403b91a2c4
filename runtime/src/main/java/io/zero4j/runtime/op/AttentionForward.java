package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import org.jspecify.annotations.Nullable;

/**
 * Self-attention that never stores its scores.
 *
 * @param statistics fp32: the log of each softmax's denominator, which backward needs
 * @param dropout of the softmax's weights, which a sequence indexes by head, query and key
 * @param positions INT32: how many tokens before it each token may see, where rows are packed
 */
public record AttentionForward(
    AttentionShape shape,
    Buffer packed,
    Buffer output,
    Buffer statistics,
    @Nullable DropoutMask dropout,
    @Nullable Buffer positions)
    implements HostOp {
  public AttentionForward(AttentionShape shape, Buffer packed, Buffer output, Buffer statistics) {
    this(shape, packed, output, statistics, null, null);
  }

  /** The same attention under another mask. */
  public AttentionForward with(@Nullable DropoutMask mask) {
    return new AttentionForward(shape, packed, output, statistics, mask, positions);
  }

  /** The keys of the mask, if there is one. */
  public @Nullable Buffer dropoutKeys() {
    return dropout == null ? null : dropout.keys();
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(packed, dropoutKeys(), positions).writes(output, statistics);
  }

  @Override
  public void run(Workers workers) {
    HostAttention.run(this, workers);
  }

  @Override
  public long flops() {
    return 2 * shape.gemmFlops();
  }
}
