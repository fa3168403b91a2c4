package io.zero4j.runtime.testing;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/** A device and a stream, with buffers that a test fills and reads whatever the device is. */
public final class Bench implements AutoCloseable {
  private final Device device;
  private final Stream stream;
  private final List<MemoryArena> arenas = new ArrayList<>();

  /** Borrows {@code device}. */
  public Bench(Device device) {
    this.device = device;
    this.stream = device.newStream("test", false);
  }

  /** Opens the first GPU; the caller closes it. */
  public static Device openGpu() {
    return GpuBackend.find()
        .orElseThrow()
        .open(new GpuBackend.Options(0, false, Duration.ofSeconds(60), Map.of()));
  }

  public Stream stream() {
    return stream;
  }

  public Buffer zeros(DataType type, long elements) {
    return allocate(Placement.DEVICE, type, elements);
  }

  public Buffer allocate(Placement placement, DataType type, long elements) {
    MemoryArena arena = new MemoryArena();
    arenas.add(arena);
    Buffer buffer = arena.reserve(placement, Category.BUFFERS, type, elements);
    arena.commit(device);
    return buffer;
  }

  /** A device buffer that holds {@code values}, rounded to {@code type}. */
  public Buffer floats(DataType type, float... values) {
    return upload(type, values.length, host -> host.write(0, values, 0, values.length));
  }

  public Buffer ints(int... values) {
    return upload(
        DataType.INT32,
        values.length,
        host -> host.segment().copyFrom(MemorySegment.ofArray(values)));
  }

  public Buffer doubles(double... values) {
    return upload(
        DataType.FP64,
        values.length,
        host -> host.segment().copyFrom(MemorySegment.ofArray(values)));
  }

  /** Normally distributed values, the same for the same seed. */
  public Buffer random(DataType type, long elements, long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    float[] values = new float[Math.toIntExact(elements)];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) random.nextGaussian();
    }
    return floats(type, values);
  }

  private Buffer upload(DataType type, long elements, Consumer<Buffer> fill) {
    Buffer host = allocate(Placement.STAGING, type, elements);
    fill.accept(host);
    Buffer buffer = zeros(type, elements);
    run(new Copy(host, buffer));
    return buffer;
  }

  /** Runs ops to their end. */
  public void run(Op... ops) {
    Arrays.stream(ops).forEach(stream::launch);
    stream.synchronize();
  }

  /** The values of a buffer of any type. */
  public double[] read(Buffer buffer) {
    Buffer host = allocate(Placement.STAGING, buffer.type(), buffer.elements());
    run(new Copy(buffer, host));
    MemorySegment bytes = host.segment();
    int count = Math.toIntExact(buffer.elements());
    return switch (buffer.type()) {
      case FP64 -> bytes.toArray(ValueLayout.JAVA_DOUBLE);
      case INT64 -> Arrays.stream(bytes.toArray(ValueLayout.JAVA_LONG)).asDoubleStream().toArray();
      case INT32 -> Arrays.stream(bytes.toArray(ValueLayout.JAVA_INT)).asDoubleStream().toArray();
      case UINT8 ->
          IntStream.range(0, count)
              .mapToDouble(i -> bytes.get(ValueLayout.JAVA_BYTE, i) & 0xff)
              .toArray();
      case FP32, BF16, FP16 -> {
        float[] values = new float[count];
        host.read(0, values, 0, count);
        yield IntStream.range(0, count).mapToDouble(i -> values[i]).toArray();
      }
    };
  }

  @Override
  public void close() {
    stream.close();
    arenas.forEach(MemoryArena::close);
  }
}
