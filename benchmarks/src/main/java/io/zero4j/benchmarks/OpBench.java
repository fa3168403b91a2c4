package io.zero4j.benchmarks;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.store.Gaussian;
import java.util.Arrays;
import java.util.List;

/** Buffers and a stream on which single ops are timed: reserve, commit, fill, and then time. */
final class OpBench implements AutoCloseable {
  private static final int ROUNDS = 9;

  /** A GPU's op is queued this often before each wait, so that the launch does not count. */
  private static final int CALLS_ON_GPU = 20;

  private final Device device;
  private final MemoryArena arena = new MemoryArena();
  private final Stream stream;

  /** The device stays the caller's to close. */
  OpBench(Device device) {
    this.device = device;
    stream = device.newStream("bench", false);
  }

  boolean isGpu() {
    return device.kind() == Device.Kind.CUDA;
  }

  Buffer reserve(DataType type, long elements) {
    return arena.reserve(Category.BUFFERS, type, elements);
  }

  /** Allocates what was reserved, and fills some of it: zeros draw less power, and run faster. */
  void commit(float deviation, Buffer... noisy) {
    arena.commit(device);
    for (Buffer buffer : noisy) {
      stream.launch(new Gaussian.Fill(new Gaussian(0, deviation, buffer.offsetBytes()), 0, buffer));
    }
  }

  void fill(Buffer buffer, double value) {
    stream.launch(new Gaussian.Fill(new Gaussian((float) value, 0, 0), 0, buffer));
  }

  /** The median seconds of one call of each op. They take turns. */
  double[] seconds(List<? extends Op> ops) {
    int calls = isGpu() ? CALLS_ON_GPU : 1;
    Runnable[] jobs =
        ops.stream().map(op -> Stopwatch.repeating(stream, op, calls)).toArray(Runnable[]::new);
    return Arrays.stream(Stopwatch.alternate(ROUNDS, jobs)).map(all -> all / calls).toArray();
  }

  @Override
  public void close() {
    try (arena) {
      stream.close();
    }
  }
}
