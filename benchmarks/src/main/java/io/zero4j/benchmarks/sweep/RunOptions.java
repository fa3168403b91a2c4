package io.zero4j.benchmarks.sweep;

import io.zero4j.benchmarks.report.Results;
import io.zero4j.engine.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.trainer.launch.Hardware;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** Where and how a benchmark starts its runs, as a picocli mixin. */
public final class RunOptions {
  private static final Runner.Steps ON_GPU = new Runner.Steps(3, 10);

  @Option(
      names = "--ranks",
      paramLabel = "N",
      description = "The number of ranks; on GPUs by default one for each.")
  private @Nullable Integer ranks;

  @Option(
      names = "--device",
      paramLabel = "auto|cpu|cuda",
      description = "auto takes CUDA where there is a GPU.")
  private Job.DeviceChoice device = Job.DeviceChoice.AUTO;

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

  @Option(
      names = "--output",
      paramLabel = "DIR",
      description = "By default runs/ and the benchmark's name.")
  private @Nullable Path output;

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
    int count = Objects.requireNonNullElse(ranks, hardware.isGpu() ? hardware.ranks() : cpuRanks);
    if (taken.warmUp() < 0 || taken.timed() < 1 || timeoutSeconds < 1 || count < 1) {
      throw new BadInputException(
          "--ranks, --steps and --timeout must be at least 1, and --warm-up at least 0");
    }
    return new Runner(
        Results.makeFolder(Objects.requireNonNullElse(output, Path.of("runs", name))),
        hardware.isGpu(),
        count,
        taken,
        new FreshProcess(launcher, Duration.ofSeconds(timeoutSeconds)));
  }

  /** A launcher may start GPU ranks from a machine that has no GPU itself. */
  private Hardware hardware() {
    if (!launcher.isBlank() && device == Job.DeviceChoice.CUDA && ranks != null) {
      return new Hardware(ranks, GpuBackend.find(), "");
    }
    return Hardware.choose(device, OptionalInt.empty(), GpuBackend.find(), false);
  }
}
