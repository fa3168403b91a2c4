package io.zero4j.sharding;

import io.zero4j.runtime.Internal;
import java.lang.foreign.MemorySegment;

/**
 * The first values of a frozen parameter that holds bytes of its own format, such as quantized
 * weights. The engine moves them unchanged, in elements of the training precision, and never reads
 * them as numbers. Checkpoints leave them out, since they can be made again.
 */
@Internal
public interface EncodedWeights extends Initializer {
  /** The number of weights that the bytes stand for. */
  long elements();

  /** Fills all of {@code into} from byte {@code first} on, with zeros past the end. */
  void fillBytes(long first, MemorySegment into);

  @Override
  default void fill(long first, float[] values) {
    throw new UnsupportedOperationException("encoded weights are no numbers");
  }
}
