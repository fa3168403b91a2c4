package io.zero4j.models;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * How a model is saved.
 *
 * @param type of the weights: fp32, bf16 or fp16
 * @param shardBytes the most bytes of weights in one file, unless one tensor has more
 * @param companions files to copy into the folder, by their names there
 */
public record Export(DataType type, long shardBytes, Map<String, Path> companions) {
  /** One file of fp32 weights. */
  public static final Export PLAIN = new Export(DataType.FP32, Long.MAX_VALUE, Map.of());

  static final String GENERATION = "generation_config.json";
  static final List<String> TOKENIZER_FILES =
      List.of(
          "tokenizer.json",
          "tokenizer_config.json",
          "special_tokens_map.json",
          "added_tokens.json",
          "vocab.json",
          "merges.txt",
          "tokenizer.model",
          "chat_template.jinja");

  /** The names that {@link #companions} may give. */
  public static final List<String> COMPANIONS =
      Stream.concat(TOKENIZER_FILES.stream(), Stream.of(GENERATION)).toList();

  public Export {
    if (!List.of(DataType.FP32, DataType.BF16, DataType.FP16).contains(type) || shardBytes < 1) {
      throw new BadInputException(
          "weights are saved in fp32, bf16 or fp16, in files of at least one byte, not in %s and %d bytes"
              .formatted(type, shardBytes));
    }
  }

  /**
   * The files that belong with a model: its tokenizer's, and its settings for generation.
   *
   * @param folder that the model started from
   * @param tokenizer the {@code tokenizer.json} that it was trained with, under any name
   */
  public static Map<String, Path> companions(Optional<Path> folder, Optional<Path> tokenizer) {
    Map<String, Path> files = new TreeMap<>();
    folder.ifPresent(from -> files.put(GENERATION, from.resolve(GENERATION)));
    tokenizer
        .map(file -> file.toAbsolutePath().getParent())
        .or(() -> folder)
        .ifPresent(from -> TOKENIZER_FILES.forEach(name -> files.put(name, from.resolve(name))));
    tokenizer.ifPresent(file -> files.put(TOKENIZER_FILES.getFirst(), file));
    files.values().removeIf(file -> !Files.isRegularFile(file));
    return files;
  }
}
