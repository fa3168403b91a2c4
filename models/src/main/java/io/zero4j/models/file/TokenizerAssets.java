package io.zero4j.models.file;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * The files that belong with a model's weights: its tokenizer's, its chat templates and its
 * settings for generation. They are held in memory, so that what is saved is what a run began with.
 *
 * @param files their contents, by their paths within the model's folder
 */
public record TokenizerAssets(Map<String, byte[]> files) {
  public static final TokenizerAssets NONE = new TokenizerAssets(Map.of());
  public static final String TOKENIZER = "tokenizer.json";

  /** The one subfolder, in which Transformers keeps the chat templates that have a name. */
  public static final String TEMPLATES = "additional_chat_templates";

  public static final List<String> TOKENIZER_FILES =
      List.of(
          TOKENIZER,
          "tokenizer_config.json",
          "special_tokens_map.json",
          "added_tokens.json",
          "vocab.json",
          "merges.txt",
          "tokenizer.model",
          "chat_template.jinja",
          "chat_template.json");

  private static final String GENERATION = "generation_config.json";
  private static final String EOS = "eos_token_id";

  public TokenizerAssets {
    files = Collections.unmodifiableMap(new TreeMap<>(files));
  }

  /** Whether a path within a model's folder is that of such a file. */
  public static boolean includes(String name) {
    return TOKENIZER_FILES.contains(name)
        || name.equals(GENERATION)
        || name.matches(TEMPLATES + "/[^/]+\\.jinja");
  }

  /** These, and the files of the tokenizer in {@code folder}. */
  public TokenizerAssets withTokenizerIn(Path folder) {
    TokenizerAssets all = this;
    for (String name : Stream.concat(TOKENIZER_FILES.stream(), templates(folder)).toList()) {
      all = all.with(name, folder.resolve(name));
    }
    return all;
  }

  /** These, and the settings for generation in {@code folder}. */
  public TokenizerAssets withGenerationIn(Path folder) {
    return with(GENERATION, folder.resolve(GENERATION));
  }

  /** These, and {@code file} under that name, if it exists. */
  public TokenizerAssets with(String name, Path file) {
    try {
      return Files.isRegularFile(file) ? with(name, Files.readAllBytes(file)) : this;
    } catch (IOException e) {
      throw unreadable(file, e);
    }
  }

  /**
   * These, with settings under which generation stops at each of {@code ids}.
   *
   * @param modelConfig the text of {@code config.json}, which stands in for absent settings
   * @param pretrained whether the weights have learnt the ids that the settings name so far
   */
  public TokenizerAssets stoppingAt(List<Integer> ids, String modelConfig, boolean pretrained) {
    ObjectNode settings = generation(modelConfig);
    List<Integer> before = stops(modelConfig);
    List<Integer> stops =
        Stream.concat(before.stream().filter(id -> pretrained || ids.contains(id)), ids.stream())
            .distinct()
            .toList();
    if (ids.isEmpty() || stops.equals(before)) {
      return this;
    }
    stops.forEach(settings.putArray(EOS)::add);
    return with(GENERATION, (settings.toPrettyString() + "\n").getBytes(StandardCharsets.UTF_8));
  }

  /** The ids at which generation stops; see {@link #stoppingAt}. */
  public List<Integer> stops(String modelConfig) {
    JsonNode named = generation(modelConfig).path(EOS);
    return (named.isArray() ? named.valueStream() : Stream.of(named))
        .filter(JsonNode::isInt)
        .map(JsonNode::intValue)
        .toList();
  }

  private ObjectNode generation(String modelConfig) {
    return Optional.ofNullable(files.get(GENERATION))
        .map(bytes -> Json.parse(bytes, GENERATION))
        .orElseGet(
            () ->
                Json.parse(modelConfig.getBytes(StandardCharsets.UTF_8), ConfigFile.NAME)
                    .retain("bos_token_id", EOS, "pad_token_id"));
  }

  private TokenizerAssets with(String name, byte[] content) {
    Map<String, byte[]> all = new TreeMap<>(files);
    all.put(name, content);
    return new TokenizerAssets(all);
  }

  private static Stream<String> templates(Path folder) {
    Path templates = folder.resolve(TEMPLATES);
    if (!Files.isDirectory(templates)) {
      return Stream.empty();
    }
    try (Stream<Path> all = Files.list(templates)) {
      return all
          .map(file -> TEMPLATES + "/" + file.getFileName())
          .filter(TokenizerAssets::includes)
          .toList()
          .stream();
    } catch (IOException e) {
      throw unreadable(templates, e);
    }
  }

  private static BadInputException unreadable(Path file, IOException cause) {
    return new BadInputException(
        "cannot read " + file + " (" + cause + "): check its permissions", cause);
  }
}
