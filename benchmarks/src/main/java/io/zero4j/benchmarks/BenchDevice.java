package io.zero4j.benchmarks;

import io.zero4j.config.Job;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.trainer.DeviceOption;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.launch.Launcher;
import java.time.Duration;
import java.util.Map;
import java.util.OptionalInt;
import java.util.function.BiConsumer;
import java.util.function.Function;
import picocli.CommandLine.Mixin;

/** Opens the device that a benchmark's {@code --device} names, as a picocli mixin. */
public final class BenchDevice {
  @Mixin private DeviceOption option = new DeviceOption();

  Job.DeviceChoice choice() {
    return option.orAuto();
  }

  /** Runs a job on one rank as {@code train} would: with its GPU settings, and only if it fits. */
  void withLocation(
      Function<Hardware, TrainingJob> jobOn, BiConsumer<TrainingJob, RankLocation> body) {
    Hardware hardware = hardware(choice());
    TrainingJob job = jobOn.apply(hardware);
    Launcher.inProcessGroup(
        job,
        LaunchEnvironment.alone(),
        hardware,
        processGroup -> {
          RankLocation location = Launcher.open(job, hardware, processGroup);
          body.accept(Launcher.fitted(job, processGroup, location), location);
          return true;
        });
  }

  private static Hardware hardware(Job.DeviceChoice choice) {
    return Hardware.choose(choice, OptionalInt.of(1), GpuBackend.find(), false);
  }

  Device open() {
    return open(choice());
  }

  public static Device open(Job.DeviceChoice choice) {
    return hardware(choice)
        .backend()
        .map(
            backend ->
                backend.open(new GpuBackend.Options(0, false, Duration.ofMinutes(10), Map.of())))
        .orElseGet(() -> new CpuDevice(Runtime.getRuntime().availableProcessors()));
  }
}
