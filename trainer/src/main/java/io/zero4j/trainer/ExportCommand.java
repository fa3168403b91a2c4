package io.zero4j.trainer;

import io.zero4j.models.ExportSettings;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.ModelWriter;
import io.zero4j.models.Models;
import io.zero4j.models.lora.Adapter;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.trainer.job.RunState;
import io.zero4j.trainer.output.CheckpointFolder;
import io.zero4j.trainer.output.OutputFolder;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Parameters;

/** {@code zero4j export}. It holds one piece of the weights at a time, and needs no device. */
@Command(
    name = "export",
    description =
        "Writes a checkpoint's weights as a Hugging Face folder, or its adapter as PEFT's.",
    footer = {
      "  zero4j export runs/one/checkpoints/step-100 my-model",
      "  zero4j export runs/one/checkpoints/step-100 my-model --dtype bf16 --shard-bytes 5000000000"
    })
final class ExportCommand extends ConsoleCommand {
  @Parameters(
      index = "0",
      paramLabel = "CHECKPOINT",
      description = "Such as runs/one/checkpoints/step-100.")
  private Path source = Path.of("");

  @Parameters(index = "1", paramLabel = "DIR", description = "The folder to write.")
  private Path target = Path.of("");

  @Mixin private ExportOptions options = new ExportOptions();

  @Override
  public Integer call() {
    requireOneCheckpoint();
    Checkpoint checkpoint = Checkpoint.open(source);
    RunState.adapter(checkpoint)
        .ifPresentOrElse(adapter -> write(checkpoint, adapter), () -> write(checkpoint));
    PrintWriter err = err();
    err.println("The weights after step " + checkpoint.steps() + " are in " + target);
    err.flush();
    return 0;
  }

  private void write(Checkpoint checkpoint) {
    LanguageModel model =
        Models.fromConfig(
            RunState.modelConfig(checkpoint), "the model.config of " + source, ModelOptions.of(0));
    checkpoint.requireModel(model.parameters());
    ExportSettings export = options.to(target, RunState.tokenizerAssets(checkpoint));
    ModelWriter.write(model, checkpoint::readWeights, target, export);
  }

  private void write(Checkpoint checkpoint, Adapter adapter) {
    if (options.isSharded()) {
      throw new BadInputException(
          source + " holds an adapter, which PEFT reads from one file: leave out --shard-bytes");
    }
    checkpoint.requireModel(adapter.parameters());
    ExportSettings export = options.to(target, RunState.tokenizerAssets(checkpoint));
    adapter.write(checkpoint::readWeights, target, export);
  }

  private void requireOneCheckpoint() {
    for (CheckpointFolder all :
        List.of(new OutputFolder(source).checkpoints(), new CheckpointFolder(source))) {
      List<Long> steps = Files.isDirectory(all.path()) ? all.steps() : List.of();
      if (!steps.isEmpty()) {
        throw new BadInputException(
            "%s is not itself a checkpoint: name one in it, such as the newest, %s"
                .formatted(source, all.of(steps.getFirst())));
      }
    }
  }
}
