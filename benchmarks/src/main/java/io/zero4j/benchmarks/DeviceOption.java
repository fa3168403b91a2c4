package io.zero4j.benchmarks;

import io.zero4j.engine.config.Job;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.trainer.launch.Hardware;
import java.time.Duration;
import java.util.Map;
import java.util.OptionalInt;
import picocli.CommandLine.Option;

/** The {@code --device} of a benchmark, as a picocli mixin. */
public final class DeviceOption {
  @Option(
      names = "--device",
      paramLabel = "auto|cpu|cuda",
      description = "auto takes CUDA where there is a GPU.")
  private Job.DeviceChoice choice = Job.DeviceChoice.AUTO;

  Job.DeviceChoice choice() {
    return choice;
  }

  Device open() {
    return open(choice);
  }

  public static Device open(Job.DeviceChoice choice) {
    return Hardware.choose(choice, OptionalInt.of(1), GpuBackend.find(), false)
        .backend()
        .map(
            backend ->
                backend.open(new GpuBackend.Options(0, false, Duration.ofMinutes(10), Map.of())))
        .orElseGet(() -> new CpuDevice(Runtime.getRuntime().availableProcessors()));
  }
}
