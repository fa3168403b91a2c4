package io.zero4j.benchmarks;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.Update;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.store.Gaussian;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.function.Function;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

/** The fused update is bound by memory, so its yardstick is a copy of as many bytes. */
@Command(
    name = "optimizer",
    description = "Fused AdamW over bf16 weights, beside the device's copy bandwidth.")
final class OptimizerBenchmark implements Callable<Integer> {
  /** Reads the gradient, master and two moments; writes master, moments and weight. */
  private static final int BYTES_PER_PARAMETER = 2 + 12 + 12 + 2;

  private static final int ROUNDS = 9;

  @Mixin private DeviceOption where = new DeviceOption();

  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  @Override
  public Integer call() {
    try (Device device = where.open();
        MemoryArena arena = new MemoryArena();
        Stream stream = device.newStream("bench", false)) {
      boolean gpu = device.kind() == Device.Kind.CUDA;
      long parameters = gpu ? 1L << 28 : 1L << 26;
      int times = gpu ? 10 : 1;
      Function<DataType, Buffer> reserve =
          type -> arena.reserve(Category.OPTIMIZER, type, parameters);
      Update.State state =
          new Update.State(
              reserve.apply(DataType.BF16),
              reserve.apply(DataType.FP32),
              List.of(reserve.apply(DataType.FP32), reserve.apply(DataType.FP32)),
              reserve.apply(DataType.BF16));
      long halfBytes = parameters * BYTES_PER_PARAMETER / 2;
      Copy copy =
          new Copy(
              arena.reserve(Category.BUFFERS, DataType.FP32, halfBytes / 4),
              arena.reserve(Category.BUFFERS, DataType.FP32, halfBytes / 4));
      Buffer table = arena.reserve(Category.BUFFERS, DataType.FP32, 1 + UpdateRule.COEFFICIENTS);
      arena.commit(device);

      UpdateRule rule = new Adam(0.9, 0.95, 1e-8, true, true);
      double[] coefficients = rule.coefficients(100, 1e-4, 0.1);
      for (int i = 0; i < coefficients.length; i++) {
        stream.launch(
            new Gaussian.Fill(new Gaussian((float) coefficients[i], 0, 0), 0, table.slice(i, 1)));
      }
      Buffer verdict = table.slice(UpdateRule.COEFFICIENTS, 1);
      stream.launch(new Gaussian.Fill(new Gaussian(1, 0, 0), 0, verdict));
      for (Buffer noisy : List.of(state.gradients(), state.masters(), copy.from())) {
        stream.launch(new Gaussian.Fill(new Gaussian(0, 0.02f, noisy.offsetBytes()), 0, noisy));
      }
      Update update = new Update(rule, verdict, table.slice(0, UpdateRule.COEFFICIENTS), state);
      double[] seconds =
          Stopwatch.alternate(
              ROUNDS,
              Stopwatch.repeating(stream, copy, times),
              Stopwatch.repeating(stream, update, times));
      double gigabytes = 2e-9 * halfBytes * times;
      spec.commandLine()
          .getOut()
          .printf(
              Locale.ROOT,
              "On %s, bytes read and written:%n  copy   %7.1f GB/s%n  AdamW  %7.1f GB/s, %.0f%% of the copy; %.2f billion parameters a second%n",
              device.description(),
              gigabytes / seconds[0],
              gigabytes / seconds[1],
              100 * seconds[0] / seconds[1],
              1e-9 * parameters * times / seconds[1]);
    }
    return 0;
  }
}
