package io.zero4j.trainer.launch;

import io.zero4j.config.Job.DeviceChoice;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.cpu.RankLimit;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;

/**
 * What a job runs on.
 *
 * @param backend empty for the CPU
 * @param reason why, for people; empty if the user chose
 */
public record Hardware(int ranks, Optional<GpuBackend> backend, String reason) {
  /**
   * Settles {@code --device} and {@code --ranks}. It never falls back from a GPU to the CPU.
   *
   * @param shareGpu whether several ranks may use one card
   * @throws BadInputException if a GPU is asked for or found, and cannot run the job, or if the
   *     ranks are too many
   */
  public static Hardware choose(
      DeviceChoice choice, OptionalInt ranks, Optional<GpuBackend> backend, boolean shareGpu) {
    if (choice == DeviceChoice.CPU) {
      return new Hardware(RankLimit.check(ranks.orElse(1)), Optional.empty(), "");
    }
    int gpus = backend.map(GpuBackend::gpuCount).orElse(0);
    if (gpus == 0 && choice == DeviceChoice.AUTO) {
      return new Hardware(
          RankLimit.check(ranks.orElse(1)), Optional.empty(), " (no GPU was found)");
    }
    if (gpus == 0) {
      throw new BadInputException(
          "the device is cuda, but no GPU was found: 'zero4j doctor' shows what is missing, and --device cpu trains without one");
    }
    if (ranks.orElse(gpus) > gpus && !shareGpu) {
      throw new BadInputException(
          "%d ranks need a GPU each, and this machine has %d: use --ranks %d or --device cpu, or for testing let ranks share a card with %s=1"
              .formatted(ranks.orElse(gpus), gpus, gpus, GpuBackend.SHARE_GPU));
    }
    return new Hardware(RankLimit.check(ranks.orElse(gpus)), backend, "");
  }

  /**
   * The same, under a launcher that has decided the number of ranks.
   *
   * @throws BadInputException if {@code ranks} says otherwise
   */
  public static Hardware under(
      LaunchEnvironment launch,
      DeviceChoice choice,
      OptionalInt ranks,
      Optional<GpuBackend> backend) {
    if (ranks.orElse(launch.size()) != launch.size()) {
      throw new BadInputException(
          "--ranks or runtime.ranks is %d, but there are %d processes from %s: leave it out, or make the two equal"
              .formatted(ranks.getAsInt(), launch.size(), launch.launcher()));
    }
    Hardware one = choose(choice, OptionalInt.of(1), backend, false);
    return new Hardware(launch.size(), one.backend(), one.reason());
  }

  /** Opens the first GPU, or all cores, for work that is no job and has no other rank. */
  public Device openAlone() {
    return backend
        .map(gpus -> gpus.open(new GpuBackend.Options(0, false, Duration.ofMinutes(10), Map.of())))
        .orElseGet(() -> new CpuDevice(Runtime.getRuntime().availableProcessors()));
  }

  public boolean isGpu() {
    return backend.isPresent();
  }

  /** As {@code --device} spells it. */
  public String device() {
    return isGpu() ? "cuda" : "cpu";
  }
}
