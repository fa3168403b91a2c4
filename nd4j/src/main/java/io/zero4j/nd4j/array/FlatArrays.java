package io.zero4j.nd4j.array;

import io.zero4j.runtime.BadInputException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.ref.Reference;
import java.util.zip.CRC32C;
import org.bytedeco.javacpp.FloatPointer;
import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;

/** Dense fp32 arrays as memory, and memory as such arrays. */
public final class FlatArrays {
  private static final long CHECKSUM_CHUNK_BYTES = 1 << 30;

  private FlatArrays() {}

  /** Views memory as a vector. Nothing checks that the memory outlives it. */
  public static INDArray at(long address, long elements) {
    return over(Nd4j.createBuffer(pointer(address, elements), elements, DataType.FLOAT));
  }

  /** Views a buffer as a vector that the user cannot free. */
  public static INDArray over(DataBuffer buffer) {
    INDArray array =
        Nd4j.create(buffer, new long[] {buffer.length()}, new long[] {1}, 0, 'c', DataType.FLOAT);
    array.setCloseable(false);
    return array;
  }

  /** Points at memory that it does not own. */
  public static FloatPointer pointer(long start, long elements) {
    return new FloatPointer() {
      {
        address = start;
        capacity = elements;
        limit = elements;
      }
    };
  }

  /** A new vector outside all workspaces. */
  public static INDArray allocate(long elements) {
    return Nd4j.createUninitializedDetached(DataType.FLOAT, 'c', elements);
  }

  /** A view of part of a vector. */
  public static INDArray slice(INDArray vector, long first, long count) {
    return vector.get(NDArrayIndex.interval(first, first + count));
  }

  /**
   * The user's values as a vector.
   *
   * @throws BadInputException unless there are that many
   */
  public static INDArray vector(INDArray values, long elements) {
    if (values.length() != elements) {
      throw new BadInputException(
          "there are " + elements + " parameters to set, not " + values.length());
    }
    return values.reshape(elements);
  }

  /** Where an array's first element is, even if it is a view. */
  public static long address(INDArray array) {
    return array.data().addressPointer().address();
  }

  /** Whether an array's elements lie in row-major order, without gaps. */
  public static boolean isRowMajor(INDArray array) {
    long stride = 1;
    for (int axis = array.rank() - 1; axis >= 0; stride *= array.size(axis--)) {
      if (array.size(axis) > 1 && array.stride(axis) != stride) {
        return false;
      }
    }
    return true;
  }

  /** The memory of a dense array, which the caller must keep reachable. */
  public static MemorySegment memory(INDArray array) {
    return MemorySegment.ofAddress(address(array))
        .reinterpret(array.length() * array.dataType().width());
  }

  /** Copies between dense arrays of one length. */
  public static void copy(INDArray from, INDArray to) {
    memory(to).copyFrom(memory(from));
  }

  /** Fills a dense array with as many values as it holds. */
  public static void copy(float[] from, INDArray to) {
    try {
      memory(to).copyFrom(MemorySegment.ofArray(from));
    } finally {
      Reference.reachabilityFence(to);
    }
  }

  /** Any array's values, in row-major order. */
  public static float[] floats(INDArray array) {
    try (TemporaryArray dense = new TemporaryArray(array.length())) {
      dense.array().reshape('c', array.shape()).assign(array);
      return memory(dense.array()).toArray(ValueLayout.JAVA_FLOAT);
    }
  }

  /** Tells whether a dense array has changed. */
  public static long checksum(INDArray array) {
    MemorySegment memory = memory(array);
    CRC32C sum = new CRC32C();
    try {
      for (long at = 0; at < memory.byteSize(); at += CHECKSUM_CHUNK_BYTES) {
        long bytes = Math.min(CHECKSUM_CHUNK_BYTES, memory.byteSize() - at);
        sum.update(memory.asSlice(at, bytes).asByteBuffer());
      }
    } finally {
      Reference.reachabilityFence(array);
    }
    return sum.getValue();
  }
}
