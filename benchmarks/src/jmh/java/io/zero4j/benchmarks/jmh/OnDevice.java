package io.zero4j.benchmarks.jmh;

import io.zero4j.benchmarks.BenchDevice;
import io.zero4j.config.Job;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.store.Gaussian;
import java.util.ArrayList;
import java.util.List;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.TearDown;

/** A benchmark of one op on one stream. {@code -p device=CUDA} moves it to the GPU. */
public abstract class OnDevice extends Timed {
  /** Far more than a CPU's caches hold. */
  static final long ELEMENTS = 1 << 24;

  @Param("CPU")
  public Job.DeviceChoice device;

  final MemoryArena arena = new MemoryArena();
  Device opened;
  Stream stream;
  Op op;
  private final List<Op> fills = new ArrayList<>();

  /** Reserves the op's memory. */
  abstract Op op();

  /** Runs once the memory is there and filled. */
  void prepare() {}

  /** A buffer that will hold normally distributed values. */
  Buffer noise(DataType type, long elements, double mean, double deviation) {
    Buffer buffer = arena.reserve(Category.BUFFERS, type, elements);
    fill(buffer, mean, deviation);
    return buffer;
  }

  Buffer noise(DataType type) {
    return noise(type, ELEMENTS, 0, 0.02);
  }

  void fill(Buffer buffer, double mean, double deviation) {
    fills.add(
        new Gaussian.Fill(new Gaussian((float) mean, (float) deviation, fills.size()), 0, buffer));
  }

  @Setup
  public void open() {
    opened = BenchDevice.open(device);
    stream = opened.newStream("jmh", false);
    op = op();
    arena.commit(opened);
    fills.forEach(stream::launch);
    prepare();
    stream.synchronize();
  }

  void runAndWait(Op launched) {
    stream.launch(launched);
    stream.synchronize();
  }

  /** Frees what {@link #prepare} made. */
  void release() {}

  @TearDown
  public void close() {
    stream.synchronize();
    release();
    stream.close();
    arena.close();
    opened.close();
  }
}
