package io.zero4j.trainer;

import io.zero4j.config.Context;
import io.zero4j.config.Job;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.trainer.launch.Hardware;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.OptionalLong;
import picocli.CommandLine.Mixin;

/** A job's files and its number of ranks, which commands share as a picocli mixin. */
final class JobArguments extends JobFiles {
  @Mixin private RanksOption ranks = new RanksOption();

  /**
   * The config of a job whose {@link ZeroConfig#job} can be read. Other keys are refused when it is
   * resolved.
   */
  ZeroConfig load() {
    return complete(read());
  }

  /** Returns {@code config} if its job can be read. */
  ZeroConfig complete(ZeroConfig config) {
    if (!config.job().isComplete()) {
      config
          .review(
              expectedContext(config, config.job().device(), OptionalLong.empty(), Context.Use.JOB))
          .requireAccepted();
    }
    return config;
  }

  /** {@code --ranks} alone. */
  OptionalInt ranks() {
    return ranks.given();
  }

  /** {@code --ranks}, else {@code runtime.ranks}. */
  OptionalInt ranks(ZeroConfig config) {
    return ranks().isPresent() ? ranks() : config.job().ranks();
  }

  /** What the job runs on. A launcher's only process may still start ranks of its own. */
  Hardware hardware(
      ZeroConfig config, Optional<Job.DeviceChoice> device, Optional<LaunchEnvironment> launch) {
    Job.DeviceChoice choice = device.orElse(config.job().device());
    OptionalInt wanted = ranks(config);
    if (launch.isPresent() && (launch.get().size() > 1 || wanted.isEmpty())) {
      return Hardware.under(launch.get(), choice, wanted, GpuBackend.find());
    }
    return Hardware.choose(
        choice, wanted, GpuBackend.find(), "1".equals(System.getenv(GpuBackend.SHARE_GPU)));
  }

  /** Where the job would run if it were started on this machine, without a launcher. */
  Context expectedContext(
      ZeroConfig config, Job.DeviceChoice device, OptionalLong hiddenSize, Context.Use use) {
    int gpus =
        device == Job.DeviceChoice.CPU ? 0 : GpuBackend.find().map(GpuBackend::gpuCount).orElse(0);
    boolean gpu = gpus > 0 || device == Job.DeviceChoice.CUDA;
    return new Context(ranks(config).orElse(Math.max(1, gpus)), gpu, hiddenSize, use);
  }
}
