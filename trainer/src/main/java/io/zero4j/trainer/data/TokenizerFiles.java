package io.zero4j.trainer.data;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Sizes;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/** A {@code tokenizer.json}, and the settings that Transformers reads beside it. */
final class TokenizerFiles {
  /** Published ones stay below 50 MiB. */
  private static final int MOST_BYTES = 256 << 20;

  static final List<String> SETTINGS = List.of("tokenizer_config.json", "special_tokens_map.json");
  private static final List<String> TOKEN_FLAGS =
      List.of("single_word", "lstrip", "rstrip", "normalized", "special");
  private static final JsonMapper JSON =
      JsonMapper.builder().enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS).build();

  private final Path file;
  private final List<JsonNode> settings;

  TokenizerFiles(Path file, Path settingsFolder) {
    this.file = file;
    settings = settingsIn(settingsFolder).stream().map(each -> parse(read(each), each)).toList();
  }

  static List<Path> settingsIn(Path folder) {
    return SETTINGS.stream().map(folder::resolve).filter(Files::isRegularFile).toList();
  }

  /** The text of {@code tokenizer.json}, with offsets that cover each token's spaces. */
  String json() {
    return read(file).replaceAll("\"trim_offsets\"\\s*:\\s*true", "\"trim_offsets\": false");
  }

  /** That text with more added tokens, which get the next ids as they do in Transformers. */
  String jsonWith(List<JsonNode> tokens) {
    JsonNode root = parse(json(), file);
    ArrayNode added = root.withArrayProperty("added_tokens");
    Map<String, Integer> ids = vocabulary();
    for (JsonNode token : tokens) {
      String content = content(token);
      ids.putIfAbsent(content, ids.size());
      ObjectNode entry = added.addObject().put("id", ids.get(content)).put("content", content);
      TOKEN_FLAGS.forEach(
          flag -> entry.put(flag, token.path(flag).asBoolean(flag.equals("special"))));
    }
    return root.toString();
  }

  /** The id of each token. */
  Map<String, Integer> vocabulary() {
    JsonNode root = parse(read(file), file);
    Map<String, Integer> ids = idsIn(root.path("model").path("vocab"));
    root.path("added_tokens").forEach(token -> ids.put(content(token), token.path("id").asInt()));
    return ids;
  }

  /** The added tokens that are special, and those that the settings give a role. */
  Stream<String> specials() {
    return Stream.concat(
            parse(read(file), file).path("added_tokens").valueStream(), namedTokens().stream())
        .filter(token -> token.path("special").asBoolean(true))
        .map(TokenizerFiles::content)
        .distinct();
  }

  /** The ids of a {@code vocab.json}. */
  static Map<String, Integer> vocabulary(Path file) {
    return idsIn(parse(read(file), file));
  }

  /** Unigram lists its tokens with their scores; the other models map them to ids. */
  private static Map<String, Integer> idsIn(JsonNode vocabulary) {
    Map<String, Integer> ids = new LinkedHashMap<>();
    vocabulary.forEachEntry((token, id) -> ids.put(token, id.asInt()));
    for (int id = 0; vocabulary.isArray() && id < vocabulary.size(); id++) {
      ids.put(vocabulary.path(id).path(0).asText(), id);
    }
    return ids;
  }

  /** The tokens that the settings add, in the order of their ids, and then their BOS and EOS. */
  List<JsonNode> namedTokens() {
    Stream<JsonNode> added =
        settings.stream()
            .flatMap(each -> each.path("added_tokens_decoder").propertyStream())
            .sorted(
                Map.Entry.comparingByKey(
                    Comparator.comparingInt(String::length)
                        .thenComparing(Comparator.naturalOrder())))
            .map(Map.Entry::getValue);
    return Stream.concat(
            added, Stream.of("bos_token", "eos_token").flatMap(key -> token(key).stream()))
        .toList();
  }

  /** The token that the settings give for a role such as {@code eos_token}. */
  Optional<JsonNode> token(String key) {
    return settings.stream()
        .map(each -> each.path(key))
        .filter(token -> !content(token).isEmpty())
        .findFirst();
  }

  boolean flag(String key) {
    return settings.stream().anyMatch(each -> each.path(key).asBoolean());
  }

  /** A token is written as its text, or as an object that holds it. */
  static String content(JsonNode token) {
    return (token.isObject() ? token.path("content") : token).asText("");
  }

  private static String read(Path file) {
    if (!Files.isRegularFile(file)) {
      throw new BadInputException(
          "data.tokenizer: %s does not exist: name a %s on this machine, which AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER) writes"
              .formatted(file, Tokenizer.NAME));
    }
    try (InputStream in = CleanText.open(file, _ -> {})) {
      byte[] bytes = in.readNBytes(MOST_BYTES + 1);
      if (bytes.length > MOST_BYTES) {
        throw new BadInputException(
            "data.tokenizer: %s is larger than the limit of %s: check that it is the right file"
                .formatted(file, Sizes.format(MOST_BYTES)));
      }
      return new String(bytes, StandardCharsets.UTF_8);
    } catch (IOException e) {
      throw DataFiles.unreadable(file, e);
    }
  }

  static JsonNode parse(String json, Object source) {
    try {
      return JSON.readTree(json);
    } catch (JsonProcessingException e) {
      throw new BadInputException(
          "%s is not JSON (%s): correct it, or download it again"
              .formatted(source, e.getOriginalMessage()),
          e);
    }
  }
}
