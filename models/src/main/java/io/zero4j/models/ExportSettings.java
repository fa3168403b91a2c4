package io.zero4j.models;

import io.zero4j.models.file.TokenizerAssets;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import java.util.List;

/**
 * How a model is saved.
 *
 * @param type of the weights: fp32, bf16 or fp16
 * @param shardBytes the most bytes of weights in one file, unless one tensor has more
 */
public record ExportSettings(DataType type, long shardBytes, TokenizerAssets tokenizerAssets) {
  /** One file of fp32 weights. */
  public static final ExportSettings PLAIN =
      new ExportSettings(DataType.FP32, Long.MAX_VALUE, TokenizerAssets.NONE);

  public ExportSettings {
    if (!List.of(DataType.FP32, DataType.BF16, DataType.FP16).contains(type) || shardBytes < 1) {
      throw new BadInputException(
          "weights are saved in fp32, bf16 or fp16, in files of at least one byte, not in %s and %d bytes"
              .formatted(type, shardBytes));
    }
  }
}
