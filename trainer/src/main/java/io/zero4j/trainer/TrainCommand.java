package io.zero4j.trainer;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.engine.config.Job;
import io.zero4j.runtime.cluster.Launch;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.launch.RankProcesses;
import io.zero4j.trainer.launch.Supervisor;
import io.zero4j.trainer.launch.TrainingLaunch;
import io.zero4j.trainer.output.Start;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

/** {@code zero4j train}: turns the options into a {@link TrainingLaunch}. */
@Command(
    name = "train",
    description = "Trains a model, and writes its metrics and weights.",
    footerHeading = Main.EXAMPLES,
    footer = {
      "  zero4j train examples/quickstart.json",
      "  zero4j train job.json ds_config.json --ranks 4 --set zero_optimization.stage=3",
      "  zero4j train job.json --output runs/one --set train.save_every=100 --set train.resume=true"
    })
final class TrainCommand implements Callable<Integer> {
  @Mixin private JobArguments arguments = new JobArguments();

  @Option(
      names = "--device",
      paramLabel = "auto|cpu|cuda",
      description = "Where to train. auto takes CUDA where there is a GPU.")
  private Job.@Nullable DeviceChoice device;

  @Option(
      names = "--output",
      paramLabel = "DIR",
      description = "The run's folder; by default a new one under runs/.")
  private @Nullable Path output;

  @Option(names = "--overwrite", description = "Replaces an earlier run in that folder.")
  private boolean overwrite;

  @Option(
      names = "--max-restarts",
      paramLabel = "N",
      description =
          "Starts a job on this machine again, from its newest checkpoint, up to N times if it fails.")
  private int maxRestarts;

  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  @Override
  public Integer call() {
    Optional<Launch> launch = Launch.detect(System.getenv());
    ZeroConfig config = arguments.load();
    Hardware hardware = hardware(config, launch);
    boolean restarted = RankProcesses.child().filter(RankProcesses.Child::restarted).isPresent();
    List<String> words = spec.root().commandLine().getParseResult().originalArgs();
    TrainingLaunch training =
        new TrainingLaunch(
            TrainingJob.of(config, hardware.ranks(), hardware.isGpu()),
            hardware,
            launch.orElseGet(Launch::alone),
            Optional.ofNullable(output),
            Start.of(config.job().saving(), overwrite, restarted),
            new Supervisor(Main.class, words, arguments.files(), maxRestarts),
            spec.commandLine().getErr());
    return training.run() ? 0 : Failure.TERMINATED;
  }

  /** A launcher's only process may still start ranks of its own. */
  private Hardware hardware(ZeroConfig config, Optional<Launch> launch) {
    Job.DeviceChoice choice = Objects.requireNonNullElse(device, config.job().device());
    OptionalInt ranks = arguments.ranks(config);
    if (launch.isPresent() && (launch.get().size() > 1 || ranks.isEmpty())) {
      return Hardware.under(launch.get(), choice, ranks, GpuBackend.find());
    }
    return Hardware.choose(
        choice, ranks, GpuBackend.find(), "1".equals(System.getenv(GpuBackend.SHARE_GPU)));
  }
}
