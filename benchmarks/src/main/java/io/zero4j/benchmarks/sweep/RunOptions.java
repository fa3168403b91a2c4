package io.zero4j.benchmarks.sweep;

import io.zero4j.benchmarks.RankOptions;
import io.zero4j.benchmarks.report.Results;
import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.trainer.launch.Hardware;
import java.time.Duration;
import java.util.Objects;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** Where and how a benchmark starts its runs, as a picocli mixin. */
public final class RunOptions {
  private static final Runner.Steps ON_GPU = new Runner.Steps(3, 10);

  @Mixin private RankOptions where = new RankOptions();

  @Option(
      names = "--launcher",
      paramLabel = "COMMAND",
      description = "Starts each run, as in \"mpirun -np {ranks}\". It is split at spaces.")
  private String launcher = "";

  @Option(
      names = "--warm-up",
      paramLabel = "N",
      description = "The steps of a run that are not timed.")
  private @Nullable Integer warmUp;

  @Option(names = "--steps", paramLabel = "N", description = "The steps of a run that are timed.")
  private @Nullable Integer steps;

  @Option(
      names = "--timeout",
      paramLabel = "SECONDS",
      description = "The longest that one run may take. Default: 1200.")
  private int timeoutSeconds = 1200;

  /**
   * Settles the options.
   *
   * @param cpuRanks the default on the CPU
   * @param onCpu the default on the CPU, where the JIT needs a longer warm-up
   */
  public Runner runner(String name, int cpuRanks, Runner.Steps onCpu) {
    Hardware hardware = hardware();
    Runner.Steps usual = hardware.isGpu() ? ON_GPU : onCpu;
    Runner.Steps taken =
        new Runner.Steps(
            Objects.requireNonNullElse(warmUp, usual.warmUp()),
            Objects.requireNonNullElse(steps, usual.timed()));
    int count = where.ranks().orElse(hardware.isGpu() ? hardware.ranks() : cpuRanks);
    if (taken.warmUp() < 0 || taken.timed() < 1 || timeoutSeconds < 1) {
      throw new BadInputException(
          "--steps and --timeout must be at least 1, and --warm-up at least 0");
    }
    return new Runner(
        Results.makeFolder(where.output(name)),
        hardware.isGpu(),
        count,
        taken,
        new FreshProcess(launcher, Duration.ofSeconds(timeoutSeconds)));
  }

  /** A launcher may start GPU ranks from a machine that has no GPU itself. */
  private Hardware hardware() {
    if (!launcher.isBlank()
        && where.device() == Job.DeviceChoice.CUDA
        && where.ranks().isPresent()) {
      return new Hardware(where.ranks().getAsInt(), GpuBackend.find(), "");
    }
    return Hardware.choose(where.device(), OptionalInt.empty(), GpuBackend.find(), false);
  }
}
