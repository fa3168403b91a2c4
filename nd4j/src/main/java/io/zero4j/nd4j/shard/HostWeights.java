package io.zero4j.nd4j.shard;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Where ND4J sees a leased block whose weights are on a GPU or in 16 bits: in one fp32 vector that
 * the blocks take turns in.
 */
final class HostWeights implements AutoCloseable {
  private static final int CHUNK_ELEMENTS = 1 << 18;

  private final Buffer staging;
  private final long elements;
  private @Nullable TemporaryArray vector;

  HostWeights(List<TensorGroup> blocks, DataType type, MemoryArena arena) {
    elements = blocks.stream().mapToLong(TensorGroup::elements).max().orElseThrow();
    staging =
        arena.reserve(
            Placement.STAGING, Category.BUFFERS, type, Math.min(elements, CHUNK_ELEMENTS));
  }

  long address() {
    if (vector == null) {
      vector = new TemporaryArray(elements);
    }
    return FlatArrays.address(vector.array());
  }

  /** Copies one tensor's weights to its place. */
  void fetch(Tensor tensor, Buffer weights, Lanes lanes) {
    MemorySegment to = MemorySegment.ofAddress(address()).reinterpret(elements * Float.BYTES);
    float[] chunk = new float[(int) Math.min(CHUNK_ELEMENTS, tensor.elements())];
    for (long at = 0; at < tensor.elements(); at += chunk.length) {
      int count = (int) Math.min(chunk.length, tensor.elements() - at);
      lanes.issue(Lane.COMPUTE, new Copy(weights.slice(at, count), staging.slice(0, count)));
      lanes.awaitOnHost(staging);
      staging.read(0, chunk, 0, count);
      MemorySegment.copy(
          chunk, 0, to, ValueLayout.JAVA_FLOAT, (tensor.offset() + at) * Float.BYTES, count);
    }
  }

  @Override
  public void close() {
    if (vector != null) {
      vector.close();
      vector = null;
    }
  }
}
