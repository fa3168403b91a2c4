package io.zero4j.benchmarks;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.device.Device;
import java.util.List;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** Finds the best split of the update between the host and the device on this machine. */
@Command(
    name = "offload",
    description =
        "A step's transfers and update with all state in host memory, for each host_share.",
    footer = {"  zero4j bench offload --device cuda --shares 0.5,0.6,0.7"})
final class OffloadBenchmark extends Benchmark {
  private static final int ROUNDS = 5;

  @Mixin private BenchDevice where = new BenchDevice();

  @Option(
      names = "--parameters",
      paramLabel = "N",
      description = "Each takes 16 bytes of host memory. Default: ${DEFAULT-VALUE}.")
  private long parameters = 1L << 28;

  @Option(
      names = "--shares",
      split = ",",
      paramLabel = "SHARE",
      description = "The values of host_share to time. Default: ${DEFAULT-VALUE}.")
  private List<Double> shares = List.of(0.0, 0.25, 0.5, 0.75, 1.0);

  @Override
  public Integer call() {
    try (Device device = where.open()) {
      sayFormatted("On %s, %,d parameters and no compute:", device.description(), parameters);
      for (double share : shares) {
        ZeroConfig.Builder config =
            ZeroConfig.builder()
                .set("zero_optimization.offload_optimizer.device", "cpu")
                .set("zero_optimization.offload_optimizer.host_share", share)
                .set("zero_optimization.offload_param.device", "cpu");
        try (IdleModel model = new IdleModel(device, parameters, config)) {
          double seconds = Stopwatch.alternate(ROUNDS, model::step)[0];
          sayFormatted(
              "  host_share %.2f  %7.1f ms a step, %.2f billion parameters a second",
              share, 1e3 * seconds, 1e-9 * (double) parameters / seconds);
        }
      }
    }
    return 0;
  }
}
