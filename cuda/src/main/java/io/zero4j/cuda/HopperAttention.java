package io.zero4j.cuda;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.AttentionBackward;
import io.zero4j.runtime.op.AttentionForward;
import io.zero4j.runtime.op.AttentionShape;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.TensorMap;
import java.util.List;

/**
 * Attention's backward pass on our own kernel, for the shapes where that is faster than cuDNN's. It
 * sums over the heads that share a key in registers, and not in passes of their own.
 */
record HopperAttention(AttentionBackward op, int multiprocessors) {
  private static final int KEYS = 128;
  private static final int TILE_ELEMENTS = 8192;
  private static final int BOX_ROWS = 64;
  private static final int THREADS = 384;
  private static final int SHARED_BYTES = 227 * 1024;
  private static final int THREADS_FOR_TILE = 256;

  /** By how much the longest piece of work may pass a multiprocessor's share of all. */
  private static final double MOST_IMBALANCE = 1.5;

  /** A piece of so many steps takes no longer than a few launches. */
  private static final int FEW_STEPS = 16;

  boolean suits() {
    AttentionForward forward = op.forward();
    AttentionShape shape = forward.shape();
    return forward.packed().type() == DataType.BF16
        && forward.dropout() == null
        && forward.positions() == null
        && shape.window() == shape.length()
        && (shape.headSize() == 64 || shape.headSize() == 128)
        && shape.length() % KEYS == 0
        && AttentionGraphs.buffers(op).stream()
            .allMatch(buffer -> buffer.offsetBytes() % TensorMap.ALIGNMENT_BYTES == 0)
        && isBalanced(shape);
  }

  /** A block takes all heads of a group, so a few long sequences may leave others idle. */
  private boolean isBalanced(AttentionShape shape) {
    long longestSteps = tiles(shape) / shape.batch() / shape.keyHeads();
    return longestSteps <= FEW_STEPS
        || multiprocessors <= MOST_IMBALANCE * shape.batch() * shape.keyHeads() * work(shape);
  }

  /** The work of one key head, in multiples of its longest piece. */
  private static double work(AttentionShape shape) {
    int pieces = shape.length() / KEYS;
    return shape.causal() ? (pieces + 1) / 2.0 : pieces;
  }

  private static long tiles(AttentionShape shape) {
    return shape.queries() * shape.headSize() / TILE_ELEMENTS;
  }

  List<Launch> launches() {
    AttentionForward forward = op.forward();
    AttentionShape shape = forward.shape();
    Buffer shares = op.scratch().slice(0, shape.queries() * shape.headSize());
    Buffer statistics = op.scratch().slice(shares.elements(), 2 * shape.queries());
    int heads = shape.batch() * shape.keyHeads();
    // The fewest heads that still fill the GPU, which keeps their queries in its cache.
    int sections = Math.max(1, heads / (int) Math.ceil(multiprocessors / work(shape)));
    return List.of(
        kernel("attention_prepare")
            .launch(
                tiles(shape),
                THREADS_FOR_TILE,
                forward.output(),
                op.outputGradient(),
                forward.statistics(),
                statistics,
                shares,
                shape.length()),
        kernel("attention_backward")
            .launch(
                Math.min(multiprocessors, (long) heads * shape.length() / KEYS),
                THREADS,
                new TensorMap(forward.packed(), shape.packedWidth(), BOX_ROWS),
                new TensorMap(op.outputGradient(), shape.outputWidth(), BOX_ROWS),
                statistics,
                shares,
                Launch.Counters.OF_STREAM,
                op.packedGradient(),
                shape.batch(),
                shape.length(),
                heads / sections,
                shape.scale())
            .withSharedBytes(SHARED_BYTES),
        kernel("attention_finish")
            .launch(
                tiles(shape),
                THREADS_FOR_TILE,
                shares,
                op.packedGradient(),
                shape.length(),
                shape.scale()));
  }

  private Kernel kernel(String entry) {
    AttentionShape shape = op.forward().shape();
    return Kernel.of(HopperAttention.class, "attention_backward.cu", entry)
        .with("HEAD_SIZE", shape.headSize())
        .with("HEADS", shape.heads())
        .with("KEY_HEADS", shape.keyHeads())
        .with("CAUSAL", shape.causal());
  }
}
