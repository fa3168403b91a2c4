package io.zero4j.trainer;

import io.zero4j.trainer.launch.Failure;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code zero4j train}: turns the options into a {@link Trainer}. */
@Command(
    name = "train",
    description = "Trains a model, and writes its metrics and weights.",
    footer = {
      "  zero4j train examples/quickstart.json",
      "  zero4j train job.json ds_config.json --ranks 4 --set zero_optimization.stage=3",
      "  zero4j train job.json --output runs/one --set train.save_every=100 --set train.resume=true"
    })
final class TrainCommand extends ConsoleCommand {
  @Mixin private JobArguments arguments = new JobArguments();

  @Mixin private DeviceOption device = new DeviceOption();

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

  @Override
  public Integer call() {
    Trainer trainer =
        new Trainer(arguments, device.given())
            .overwrite(overwrite)
            .maxRestarts(maxRestarts)
            .console(err());
    if (output != null) {
      trainer.output(output);
    }
    return trainer.launch().isPresent() ? 0 : Failure.TERMINATED;
  }
}
