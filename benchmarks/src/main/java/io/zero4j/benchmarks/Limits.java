package io.zero4j.benchmarks;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.store.Gaussian;
import java.util.List;
import java.util.function.Supplier;

/**
 * The two rates that bound any op on a device, as measured on it.
 *
 * @param bytesPerSecond read plus written, in a large copy
 * @param flopsPerSecond in a large product of random matrices
 */
record Limits(double bytesPerSecond, double flopsPerSecond) {
  static Limits measure(Device device, DataType type) {
    boolean gpu = device.kind() == Device.Kind.CUDA;
    long side = gpu ? 8192 : 2048;
    long copied = gpu ? 1L << 28 : 1L << 26;
    int times = gpu ? 20 : 1;
    try (MemoryArena arena = new MemoryArena();
        Stream stream = device.newStream("limits", false)) {
      Supplier<Buffer> square = () -> arena.reserve(Category.BUFFERS, type, side * side);
      Gemm product =
          new Gemm(Matrix.of(square.get(), side), Matrix.of(square.get(), side), square.get());
      Copy copy =
          new Copy(
              arena.reserve(Category.BUFFERS, DataType.FP32, copied),
              arena.reserve(Category.BUFFERS, DataType.FP32, copied));
      arena.commit(device);
      // Zeros draw less power, and so multiply faster than real data.
      for (Buffer noisy : List.of(product.left().buffer(), product.right().buffer(), copy.from())) {
        stream.launch(new Gaussian.Fill(new Gaussian(0, 1, noisy.offsetBytes()), 0, noisy));
      }
      double[] seconds =
          Stopwatch.alternate(
              5,
              Stopwatch.repeating(stream, copy, times),
              Stopwatch.repeating(stream, product, times));
      return new Limits(
          2.0 * copy.from().bytes() * times / seconds[0],
          (double) product.flops() * times / seconds[1]);
    }
  }
}
