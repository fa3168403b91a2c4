package io.zero4j.benchmarks;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import java.util.List;
import java.util.function.Supplier;

/**
 * The two rates that bound any op on a device, as measured on it.
 *
 * @param bytesPerSecond read plus written, in a large copy
 * @param flopsPerSecond in a large GEMM of random matrices
 */
record Roofline(double bytesPerSecond, double flopsPerSecond) {
  static Roofline measure(Device device, DataType type) {
    try (OpBench bench = new OpBench(device)) {
      long side = bench.isGpu() ? 8192 : 2048;
      long copied = bench.isGpu() ? 1L << 28 : 1L << 26;
      Supplier<Buffer> square = () -> bench.reserve(type, side * side);
      Gemm gemm =
          new Gemm(Matrix.of(square.get(), side), Matrix.of(square.get(), side), square.get());
      Copy copy =
          new Copy(bench.reserve(DataType.FP32, copied), bench.reserve(DataType.FP32, copied));
      bench.commit(1, gemm.left().buffer(), gemm.right().buffer(), copy.from());
      double[] seconds = bench.seconds(List.of(copy, gemm));
      return new Roofline(
          2.0 * (double) copy.from().bytes() / seconds[0], (double) gemm.flops() / seconds[1]);
    }
  }
}
