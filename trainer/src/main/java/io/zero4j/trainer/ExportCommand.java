package io.zero4j.trainer;

import io.zero4j.models.Export;
import io.zero4j.models.ExportFolder;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.ModelWriter;
import io.zero4j.models.Models;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.trainer.job.RunState;
import io.zero4j.trainer.output.CheckpointFolder;
import io.zero4j.trainer.output.OutputFolder;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** {@code zero4j export}. It holds one piece of the weights at a time, and needs no device. */
@Command(
    name = "export",
    description = "Writes a checkpoint's weights as a Hugging Face folder.",
    footerHeading = Main.EXAMPLES,
    footer = {
      "  zero4j export runs/one/checkpoints/step-100 my-model",
      "  zero4j export runs/one/checkpoints/step-100 my-model --dtype bf16 --shard-bytes 5000000000"
    })
final class ExportCommand implements Callable<Integer> {
  private enum WeightType {
    FP32,
    BF16,
    FP16;

    /** As users write it, and so as a shell completes it. */
    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  @Parameters(
      index = "0",
      paramLabel = "CHECKPOINT",
      description = "Such as runs/one/checkpoints/step-100.")
  private Path source = Path.of("");

  @Parameters(index = "1", paramLabel = "DIR", description = "The folder to write.")
  private Path target = Path.of("");

  @Option(names = "--overwrite", description = "Replaces an earlier export in that folder.")
  private boolean overwrite;

  @Option(
      names = "--dtype",
      paramLabel = "fp32|bf16|fp16",
      description = "The type of the weights; by default fp32.")
  private WeightType type = WeightType.FP32;

  @Option(
      names = "--shard-bytes",
      paramLabel = "N",
      description = "The most bytes of weights in one file; by default there is one file.")
  private long shardBytes = Long.MAX_VALUE;

  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  @Override
  public Integer call() {
    requireOneCheckpoint();
    Checkpoint checkpoint = Checkpoint.open(source);
    LanguageModel model =
        Models.fromConfig(
            RunState.modelConfig(checkpoint), "the model.config of " + source, ModelOptions.of(0));
    checkpoint.requireModel(model.parameters());
    Export export =
        new Export(DataType.valueOf(type.name()), shardBytes, RunState.companions(checkpoint));
    ExportFolder folder = new ExportFolder(target);
    folder.requireReplaceable(export, "name another folder");
    if (!overwrite && !folder.owned().list().isEmpty()) {
      throw new BadInputException(
          target + " holds a model: name another folder, or add --overwrite to replace it");
    }
    ModelWriter.write(model, checkpoint::readWeights, target, export);
    PrintWriter err = spec.commandLine().getErr();
    err.println("The weights after step " + checkpoint.steps() + " are in " + target);
    err.flush();
    return 0;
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
