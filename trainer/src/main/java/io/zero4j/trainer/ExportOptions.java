package io.zero4j.trainer;

import io.zero4j.models.ExportFolder;
import io.zero4j.models.ExportSettings;
import io.zero4j.models.file.TokenizerAssets;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import java.nio.file.Path;
import java.util.Locale;
import picocli.CommandLine.Option;

/** How a command writes a folder of weights, as a picocli mixin. */
final class ExportOptions {
  enum WeightType {
    FP32,
    BF16,
    FP16;

    /** As users write it, and so as a shell completes it. */
    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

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

  boolean isSharded() {
    return shardBytes != Long.MAX_VALUE;
  }

  /**
   * What to write to {@code target}.
   *
   * @throws BadInputException if anything there would be lost
   */
  ExportSettings to(Path target, TokenizerAssets tokenizerAssets) {
    ExportSettings export =
        new ExportSettings(DataType.valueOf(type.name()), shardBytes, tokenizerAssets);
    ExportFolder folder = new ExportFolder(target);
    folder.requireReplaceable(export, "name another folder");
    if (!overwrite && !folder.owned().list().isEmpty()) {
      throw new BadInputException(
          target + " holds a model: name another folder, or add --overwrite to replace it");
    }
    return export;
  }
}
