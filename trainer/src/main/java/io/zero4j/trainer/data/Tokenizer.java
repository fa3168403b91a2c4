package io.zero4j.trainer.data;

import ai.djl.huggingface.tokenizers.jni.TokenizersLibrary;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.json.JsonMapper;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Sizes;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.regex.Pattern;

/** A {@code tokenizer.json}, without the truncation and padding that it may ask for. */
public final class Tokenizer implements Codec {
  public static final String NAME = "tokenizer.json";

  /** Published ones stay below 50 MiB. */
  private static final int MOST_BYTES = 256 << 20;

  private static final List<String> SETTINGS =
      List.of("tokenizer_config.json", "special_tokens_map.json");
  private static final List<String> USUAL_ENDS =
      List.of("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]");
  private static final Pattern HALF_CHARACTER = Pattern.compile("\\p{Cs}");
  private static final JsonMapper JSON =
      JsonMapper.builder().enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS).build();

  private final TokenizersLibrary library = NativeTokenizers.get();
  private final Path file;
  private final String digest;
  private final Marks marks;
  private long handle;

  /**
   * Loads a tokenizer.
   *
   * @param modelConfig the model's {@code config.json}, which may know the EOS
   * @throws BadInputException if the file is no tokenizer
   */
  Tokenizer(Path file, String modelConfig) {
    this.file = file;
    String json = read(file);
    digest = TokenCache.digest(json);
    try {
      handle = library.createTokenizerFromString(json);
    } catch (RuntimeException e) {
      throw new BadInputException(
          "data.tokenizer: %s is not a %s (%s): name the one that save_pretrained writes in Transformers"
              .formatted(file, NAME, e.getMessage()),
          e);
    }
    try {
      library.disableTruncation(handle);
      library.disablePadding(handle);
      marks = findMarks(parse(modelConfig, "config.json"));
    } catch (RuntimeException e) {
      close();
      throw e;
    }
  }

  private static String read(Path file) {
    if (!Files.isRegularFile(file)) {
      throw new BadInputException(
          "data.tokenizer: %s does not exist: name a %s on this machine, which AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER) writes"
              .formatted(file, NAME));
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

  private static JsonNode parse(String json, Object source) {
    try {
      return JSON.readTree(json);
    } catch (JsonProcessingException e) {
      throw new BadInputException(
          "%s is not JSON (%s): correct it, or download it again"
              .formatted(source, e.getOriginalMessage()),
          e);
    }
  }

  private Marks findMarks(JsonNode model) {
    List<JsonNode> settings =
        SETTINGS.stream()
            .map(file::resolveSibling)
            .filter(Files::isRegularFile)
            .map(each -> parse(read(each), each))
            .toList();
    List<Integer> plain = boxed(encode("a", false));
    List<Integer> marked = boxed(encode("a", true));
    int at =
        plain.isEmpty()
            ? Math.min(1, marked.size())
            : Math.max(0, Collections.indexOfSubList(marked, plain));
    List<Integer> before = marked.subList(0, at);
    List<Integer> after = marked.subList(at + plain.size(), marked.size());
    boolean wantsStart =
        settings.stream().allMatch(each -> each.path("add_bos_token").asBoolean(true));
    List<Integer> start =
        before.isEmpty() && wantsStart ? named(settings, "bos_token").stream().toList() : before;
    JsonNode ofModel = model.path("eos_token_id");
    JsonNode firstOfModel = ofModel.isArray() ? ofModel.path(0) : ofModel;
    Optional<Integer> end =
        named(settings, "eos_token")
            .or(() -> after.stream().findFirst())
            .or(() -> USUAL_ENDS.stream().flatMap(token -> idOf(token).stream()).findFirst())
            .or(() -> Optional.of(firstOfModel.asInt(-1)).filter(id -> id >= 0));
    return new Marks(before, after, start, end.map(OptionalInt::of).orElse(OptionalInt.empty()));
  }

  private Optional<Integer> named(List<JsonNode> settings, String key) {
    return settings.stream()
        .map(each -> each.path(key).isObject() ? each.path(key).path("content") : each.path(key))
        .filter(JsonNode::isTextual)
        .flatMap(token -> idOf(token.asText()).stream())
        .findFirst();
  }

  /** Empty unless the text is one token, and not the one for unknown text. */
  private Optional<Integer> idOf(String token) {
    int[] ids = encode(token);
    return ids.length == 1 && decode(ids).strip().equals(token)
        ? Optional.of(ids[0])
        : Optional.empty();
  }

  private static List<Integer> boxed(int[] ids) {
    return Arrays.stream(ids).boxed().toList();
  }

  @Override
  public int[] encode(String text) {
    // JSON can spell half of a character, which would garble all others on the way to native code.
    return encode(HALF_CHARACTER.matcher(text).replaceAll("\ufffd"), false);
  }

  private int[] encode(String text, boolean withMarks) {
    long encoding;
    try {
      encoding = library.encode(open(), text, withMarks);
    } catch (RuntimeException e) {
      throw new BadInputException(
          "data.tokenizer: %s cannot encode the data (%s): use the model's own tokenizer"
              .formatted(file, e.getMessage()),
          e);
    }
    try {
      return Arrays.stream(library.getTokenIds(encoding)).mapToInt(Math::toIntExact).toArray();
    } finally {
      library.deleteEncoding(encoding);
    }
  }

  @Override
  public String decode(int[] ids) {
    return library.decode(open(), Arrays.stream(ids).asLongStream().toArray(), false);
  }

  private long open() {
    if (handle == 0) {
      throw new IllegalStateException(file + " is closed");
    }
    return handle;
  }

  @Override
  public Marks marks() {
    return marks;
  }

  @Override
  public String fingerprint() {
    return digest + marks;
  }

  @Override
  public void close() {
    if (handle != 0) {
      library.deleteTokenizer(handle);
      handle = 0;
    }
  }

  @Override
  public String toString() {
    return file.toString();
  }
}
