package io.zero4j.nd4j.array;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.memory.Sizes;
import org.bytedeco.javacpp.Pointer;
import org.nd4j.linalg.api.ndarray.INDArray;

/** A vector of zeros that takes memory only where it is written, and is freed on closing. */
public final class TemporaryArray implements AutoCloseable {
  private final Pointer memory;
  private final INDArray array;

  public TemporaryArray(long elements) {
    memory = Pointer.calloc(elements, Float.BYTES);
    if (memory == null || memory.isNull()) {
      throw new RunFailedException(
          "the host refused " + Sizes.format(elements * Float.BYTES) + " of working memory");
    }
    array = FlatArrays.at(memory.address(), elements);
  }

  /** The vector, which must not be used after closing. */
  public INDArray array() {
    return array;
  }

  @Override
  public void close() {
    Pointer.free(memory);
  }
}
