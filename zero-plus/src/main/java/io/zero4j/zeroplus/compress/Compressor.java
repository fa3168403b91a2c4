package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Op;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.Map;

/**
 * One bucket's part in a compressed all-reduce, as ops to run in turn. Sizes are those of the shard
 * that needs most, so that all ranks issue the same collectives and save the same buffers.
 */
interface Compressor {
  /**
   * How a step's gradients meet the residual. That is kept without the loss scale, so it follows a
   * new scale by itself.
   *
   * @param lossFactor one fp32: what the gradients are scaled by
   * @param gradientFactor one fp32, which is 0 if the residual must be dropped, as after an
   *     overflow
   * @param reopened whether the step has been reduced before, and {@link #reopen} was run since
   */
  record ErrorFeedback(Buffer lossFactor, Buffer gradientFactor, boolean reopened) {
    float scale() {
      return lossFactor.segment().get(ValueLayout.JAVA_FLOAT, 0);
    }

    boolean keepsResidual() {
      return reopened || gradientFactor.segment().get(ValueLayout.JAVA_FLOAT, 0) != 0;
    }
  }

  /** Makes the bucket's message, after which {@code shard} is not needed. */
  List<Op> compress(Buffer shard, ErrorFeedback feedback);

  /** After its group's exchange, writes the same approximation of the sum on every replica. */
  List<Op> decompress(Buffer shard, ErrorFeedback feedback);

  /**
   * Takes back the step's all-reduce, so that the next one gives what it would have given alone.
   *
   * @param shard all zeros
   */
  List<Op> reopen(Buffer shard);

  /** What carries over from step to step, by name. All zeros is a fresh start. */
  Map<String, Buffer> state();
}
