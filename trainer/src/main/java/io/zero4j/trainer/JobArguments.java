package io.zero4j.trainer;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.engine.config.Context;
import io.zero4j.engine.config.Job;
import io.zero4j.engine.config.Layer;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.GpuBackend;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalInt;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The arguments that name a job, which commands share as a picocli mixin. */
final class JobArguments {
  @Parameters(
      paramLabel = "FILE",
      arity = "1..*",
      description = "Job and DeepSpeed config files, merged left to right.")
  private List<Path> files = new ArrayList<>();

  @Option(
      names = "--set",
      paramLabel = "KEY=VALUE",
      description = "Sets a dotted key, over the files. The value is JSON, else a string.")
  private List<String> assignments = new ArrayList<>();

  @Option(
      names = "--ranks",
      paramLabel = "N",
      description = "The number of ranks: threads on the CPU, processes on GPUs.")
  private @Nullable Integer ranks;

  /**
   * The config of a job whose {@link ZeroConfig#job} can be read. Other keys are refused when it is
   * resolved.
   */
  ZeroConfig load() {
    ZeroConfig config = read();
    if (!config.job().isComplete()) {
      config
          .review(
              expectedContext(config, config.job().device(), OptionalLong.empty(), Context.Use.JOB))
          .requireAccepted();
    }
    return config;
  }

  /** The merged files and assignments, of which only the syntax is checked. */
  ZeroConfig read() {
    List<Layer> layers = new ArrayList<>(files.stream().map(Layer::read).toList());
    layers.add(Layer.assign("--set", assignments));
    return ZeroConfig.unchecked(layers);
  }

  List<Path> files() {
    return files;
  }

  /** The files and assignments, as words for another command. */
  List<String> words() {
    List<String> words = new ArrayList<>(files.stream().map(Path::toString).toList());
    assignments.forEach(assignment -> words.addAll(List.of("--set", assignment)));
    return words;
  }

  /** {@code --ranks} alone. */
  OptionalInt ranks() {
    if (ranks != null && ranks < 1) {
      throw new BadInputException("--ranks must be at least 1, not " + ranks);
    }
    return ranks == null ? OptionalInt.empty() : OptionalInt.of(ranks);
  }

  /** {@code --ranks}, else {@code runtime.ranks}. */
  OptionalInt ranks(ZeroConfig config) {
    return ranks != null ? ranks() : config.job().ranks();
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
