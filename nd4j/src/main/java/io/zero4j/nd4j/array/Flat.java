package io.zero4j.nd4j.array;

import java.lang.foreign.MemorySegment;
import java.util.zip.CRC32C;
import org.bytedeco.javacpp.FloatPointer;
import org.nd4j.linalg.api.buffer.DataBuffer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;

/** Dense fp32 arrays as memory, and memory as such arrays. */
public final class Flat {
  private static final long CHECKSUM_CHUNK_BYTES = 1 << 30;

  private Flat() {}

  /** Views memory as a vector. Nothing checks that the memory outlives it. */
  public static INDArray at(long address, long elements) {
    DataBuffer buffer = Nd4j.createBuffer(pointer(address, elements), elements, DataType.FLOAT);
    INDArray array =
        Nd4j.create(buffer, new long[] {elements}, new long[] {1}, 0, 'c', DataType.FLOAT);
    array.setCloseable(false);
    return array;
  }

  static FloatPointer pointer(long start, long elements) {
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

  /** Where an array's first element is, even if it is a view. */
  public static long address(INDArray array) {
    return array.data().addressPointer().address();
  }

  /** The memory of a dense array, which the caller must keep reachable. */
  public static MemorySegment memory(INDArray array) {
    return MemorySegment.ofAddress(address(array)).reinterpret(array.length() * Float.BYTES);
  }

  public static void copy(INDArray from, INDArray to) {
    memory(to).copyFrom(memory(from));
  }

  /** Tells whether a dense array has changed. */
  public static long checksum(INDArray array) {
    MemorySegment memory = memory(array);
    CRC32C sum = new CRC32C();
    for (long at = 0; at < memory.byteSize(); at += CHECKSUM_CHUNK_BYTES) {
      sum.update(
          memory
              .asSlice(at, Math.min(CHECKSUM_CHUNK_BYTES, memory.byteSize() - at))
              .asByteBuffer());
    }
    return sum.getValue();
  }
}
