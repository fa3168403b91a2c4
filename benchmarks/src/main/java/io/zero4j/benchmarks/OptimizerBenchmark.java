package io.zero4j.benchmarks;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.Update;
import io.zero4j.sharding.optim.UpdateRule;
import java.util.List;
import java.util.function.Function;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

/** The fused update is bound by memory, so its yardstick is a copy of as many bytes. */
@Command(
    name = "optimizer",
    description = "Fused AdamW over bf16 weights, beside the device's copy bandwidth.",
    footer = {"  zero4j bench optimizer --device cuda"})
final class OptimizerBenchmark extends Benchmark {
  /** Reads the gradient, master and two moments; writes master, moments and weight. */
  private static final int BYTES_PER_PARAMETER = 2 + 12 + 12 + 2;

  @Mixin private BenchDevice where = new BenchDevice();

  @Override
  public Integer call() {
    try (Device device = where.open();
        OpBench bench = new OpBench(device)) {
      long parameters = bench.isGpu() ? 1L << 28 : 1L << 26;
      Function<DataType, Buffer> reserve = type -> bench.reserve(type, parameters);
      Update.State state =
          new Update.State(
              reserve.apply(DataType.BF16),
              reserve.apply(DataType.FP32),
              List.of(reserve.apply(DataType.FP32), reserve.apply(DataType.FP32)),
              reserve.apply(DataType.BF16));
      long bytes = parameters * BYTES_PER_PARAMETER;
      long copied = bytes / 2 / Float.BYTES;
      Copy copy =
          new Copy(bench.reserve(DataType.FP32, copied), bench.reserve(DataType.FP32, copied));
      Buffer table = bench.reserve(DataType.FP32, UpdateRule.COEFFICIENTS);
      Buffer gradientFactor = bench.reserve(DataType.FP32, 1);
      bench.commit(0.02f, state.gradients(), state.masters(), copy.from());

      UpdateRule rule = new Adam(0.9, 0.95, 1e-8, true, true);
      double[] coefficients = rule.coefficients(100, 1e-4, 0.1);
      for (int i = 0; i < coefficients.length; i++) {
        bench.fill(table.slice(i, 1), coefficients[i]);
      }
      bench.fill(gradientFactor, 1);
      double[] seconds =
          bench.seconds(List.of(copy, new Update(rule, gradientFactor, table, state)));
      sayFormatted(
          """
          On %s, bytes read and written:
            copy   %7.1f GB/s
            AdamW  %7.1f GB/s, %.0f%% of the copy; %.2f billion parameters a second
          """,
          device.description(),
          1e-9 * (double) bytes / seconds[0],
          1e-9 * (double) bytes / seconds[1],
          100 * seconds[0] / seconds[1],
          1e-9 * (double) parameters / seconds[1]);
    }
    return 0;
  }
}
