package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.ToLongFunction;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * Reserves the compressors' memory, and fills the tables that tell kernels of a bucket's tensors.
 */
final class CompressorMemory {
  /** See {@link MemoryArena#reserve(Placement, Category, DataType, long)}. */
  interface Reserver {
    Buffer reserve(Placement placement, Category category, DataType type, long elements);
  }

  private record PendingTable(MemorySegment values, Copy upload) {}

  private final Reserver arena;
  private final List<PendingTable> pending = new ArrayList<>();

  CompressorMemory(Reserver arena) {
    this.arena = arena;
  }

  Buffer onDevice(Category category, DataType type, long elements) {
    return arena.reserve(Placement.DEVICE, category, type, elements);
  }

  Buffer onWire(DataType type, long elements) {
    return arena.reserve(Placement.COLLECTIVE, Category.BUFFERS, type, elements);
  }

  /** Device memory that holds these rows, once {@link #uploadTables} has been called. */
  Buffer table(Stream<LongStream> rows) {
    long[] values = rows.flatMapToLong(row -> row).toArray();
    Buffer pinned =
        arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.INT64, values.length);
    Buffer table = onDevice(Category.BUFFERS, DataType.INT64, values.length);
    if (values.length > 0) {
      pending.add(new PendingTable(MemorySegment.ofArray(values), new Copy(pinned, table)));
    }
    return table;
  }

  /** Issues the copies of all tables that have not had theirs. The arena must have its memory. */
  void uploadTables(Consumer<Op> issue) {
    for (PendingTable table : pending) {
      table.upload.from().segment().copyFrom(table.values);
      issue.accept(table.upload);
    }
    pending.clear();
  }

  /** The largest of the sizes, for a buffer that serves them all. */
  static <T> long most(Collection<T> all, ToLongFunction<T> size) {
    return all.stream().mapToLong(size).max().orElse(0);
  }
}
