package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.Internal;
import io.zero4j.runtime.op.Op;

/**
 * The first values of a frozen parameter that holds bytes of its own format, such as quantized
 * weights. The engine moves them unchanged, in elements of the training precision, and never reads
 * them as numbers. Checkpoints leave them out, since they can be made again.
 */
@Internal
public interface EncodedWeights extends Initializer {
  /** The number of weights that the bytes stand for. */
  long elements();

  /** The exact weights, which any number of threads may read at once. */
  Initializer source();

  /** How many weights are encoded together: a power of two, up to 64. */
  int blockWeights();

  /** The bytes that they take, at most one for each. */
  int blockBytes();

  /** Encodes fp32 weights from the start of a block on. Zeros fill up the last block. */
  Op encode(Buffer weights, Buffer bytes);

  @Override
  default void fill(long first, float[] values) {
    throw new UnsupportedOperationException("encoded weights are no numbers");
  }
}
