package io.zero4j.models.file;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.text.Spelling;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The settings of a {@code config.json}. Every refusal names the file, the key and its value. */
public final class ConfigFile {
  /** The file's name in a folder. */
  public static final String NAME = "config.json";

  /** Its name in a PEFT folder. */
  public static final String OF_ADAPTER = "adapter_config.json";

  private static final Logger LOG = LoggerFactory.getLogger(ConfigFile.class);
  private static final int LONGEST_QUOTE = 80;

  /** Usual keys, which are never taken for a misspelt setting. */
  private static final Pattern USUAL =
      Pattern.compile(
          "[a-z]+_token(_ids?)?|(torch_)?dtype|transformers_version|use_cache|summary_.*|n_ctx|pretraining_tp|_.*");

  /** What different families and tools call one size. */
  private static final List<List<String>> SYNONYMS =
      List.of(
          List.of("n_embd", "hidden_size", "n_embed", "d_model", "dim", "embed_dim", "hidden_dim"),
          List.of("n_layer", "num_hidden_layers", "n_layers", "num_layers", "layers"),
          List.of("n_head", "num_attention_heads", "n_heads", "num_heads", "heads"),
          List.of("num_key_value_heads", "n_kv_heads", "num_kv_heads", "n_head_kv"),
          List.of("intermediate_size", "d_ff", "ffn_dim", "ffn_hidden_size"),
          List.of("vocab_size", "n_vocab", "vocabulary_size"));

  private final ObjectNode root;
  private final String source;
  private final Set<String> asked = new TreeSet<>();
  private final Map<String, Integer> defaultSizes = new TreeMap<>();
  private final Map<String, ConfigFile> sections = new TreeMap<>();

  /** What an absent key holds; one that is null stays so. */
  private JsonNode defaults = MissingNode.getInstance();

  private ConfigFile(ObjectNode root, String source) {
    this.root = root;
    this.source = source;
  }

  public static ConfigFile read(Path file) {
    return new ConfigFile(Json.read(file), file.toString());
  }

  /** Parses text that messages call {@code source}. */
  public static ConfigFile parse(String json, String source) {
    return new ConfigFile(Json.parse(json.getBytes(StandardCharsets.UTF_8), source), source);
  }

  /** Takes the keys of this JSON object where the file lacks them, before any getter's fallback. */
  public void assume(String json) {
    defaults = Json.parse(json.getBytes(StandardCharsets.UTF_8), "the defaults");
  }

  /** Whether the key is there, and not null. */
  public boolean has(String key) {
    return !ask(key).isMissingNode() && !ask(key).isNull();
  }

  public boolean isText(String key) {
    return ask(key).isTextual();
  }

  /** Whether the key holds anything but null, false or an empty list or object. */
  public boolean isSwitchedOn(String key) {
    JsonNode value = ask(key);
    return has(key)
        && (value.isBoolean() ? value.asBoolean() : value.isValueNode() || !value.isEmpty());
  }

  /** Which of a setting's two names the file uses. */
  public String spelling(String key, String alias) {
    if (has(key) && has(alias) && !root.path(key).equals(root.path(alias))) {
      throw refuse(
          alias,
          "that is another name for "
              + key
              + ", which is "
              + root.path(key)
              + ". Keep one of them");
    }
    return has(alias) ? alias : key;
  }

  /** A whole number from 1 to {@code most}. {@link #review} logs its absence. */
  public int size(String key, int fallback, int most) {
    JsonNode value = ask(key);
    if (value.isMissingNode()) {
      defaultSizes.put(key, fallback);
      return fallback;
    }
    if (!value.canConvertToExactIntegral()
        || value.doubleValue() < 1
        || value.doubleValue() > most) {
      throw refuse(key, "use a whole number from 1 to " + most);
    }
    if (!root.has(key)) {
      defaultSizes.put(key, value.intValue());
    }
    return value.intValue();
  }

  /** A finite number that is not negative. */
  public double number(String key, double fallback) {
    JsonNode value = ask(key);
    if (value.isMissingNode()) {
      return fallback;
    }
    if (!value.isNumber() || !Float.isFinite(value.floatValue()) || value.doubleValue() < 0) {
      throw refuse(key, "use a number that is 0 or more");
    }
    return value.doubleValue();
  }

  public boolean flag(String key, boolean fallback) {
    JsonNode value = ask(key);
    if (!value.isMissingNode() && !value.isBoolean()) {
      throw refuse(key, "use true or false");
    }
    return value.asBoolean(fallback);
  }

  public String text(String key, String fallback) {
    JsonNode value = ask(key);
    if (!value.isMissingNode() && !value.isTextual()) {
      throw refuse(key, "use a string");
    }
    return value.asText(fallback);
  }

  /** A list of strings, which is empty where the key is absent. */
  public List<String> texts(String key) {
    JsonNode value = ask(key);
    if (has(key) && !(value.isArray() && value.valueStream().allMatch(JsonNode::isTextual))) {
      throw refuse(key, "use a list of strings");
    }
    return value.valueStream().map(JsonNode::asText).toList();
  }

  /** A list of finite numbers that are not negative, which is empty where the key is absent. */
  public List<Double> numbers(String key) {
    JsonNode value = ask(key);
    if (has(key)
        && !(value.isArray()
            && value
                .valueStream()
                .allMatch(
                    each ->
                        each.isNumber()
                            && Float.isFinite(each.floatValue())
                            && each.doubleValue() >= 0))) {
      throw refuse(key, "use a list of numbers that are 0 or more");
    }
    return value.valueStream().map(JsonNode::doubleValue).toList();
  }

  /** Refuses a switch that is not at its default, {@code supported}. */
  public void require(String key, boolean supported) {
    if (flag(key, supported) != supported) {
      throw refuse(
          key,
          "that changes the model's mathematics and is not supported. Use a model in which it is "
              + supported);
    }
  }

  /** Refuses a key that holds anything. */
  public void forbid(String key, String cure) {
    JsonNode value = ask(key);
    if (has(key) && !(value.isContainerNode() && value.isEmpty())) {
      throw refuse(key, cure);
    }
  }

  /** The refusal of what a key holds. */
  public BadInputException refuse(String key, String cure) {
    String value =
        root.has(key)
            ? root.path(key).toString()
            : defaults.has(key) ? "absent, which means " + defaults.path(key) : "absent";
    String quote =
        value.length() > LONGEST_QUOTE ? value.substring(0, LONGEST_QUOTE) + "..." : value;
    return new BadInputException(source + ": " + key + " is " + quote + ": " + cure);
  }

  /** The settings within a key: none where it is absent. */
  public ConfigFile section(String key) {
    if (has(key) && !root.path(key).isObject()) {
      throw refuse(key, "use an object");
    }
    ObjectNode within = has(key) ? (ObjectNode) root.path(key) : root.objectNode();
    return sections.computeIfAbsent(key, _ -> new ConfigFile(within, source + ", in " + key));
  }

  /** An index into {@code size} things, which may be counted from the end as in Python. */
  public OptionalInt index(String key, int size) {
    JsonNode value = ask(key);
    if (!has(key)) {
      return OptionalInt.empty();
    }
    if (!value.isInt() || value.intValue() < -size || value.intValue() >= size) {
      throw refuse(key, "use null, or a whole number below " + size);
    }
    return OptionalInt.of(Math.floorMod(value.intValue(), size));
  }

  /**
   * Once all settings are read, logs the sizes that took their defaults.
   *
   * @throws BadInputException for an unread key that stands where an absent setting was meant
   */
  public void review() {
    List<String> absent = asked.stream().filter(this::isAbsent).toList();
    for (String key : unreadHere().filter(USUAL.asMatchPredicate().negate()).toList()) {
      Optional<String> meant =
          namesOf(key).stream()
              .filter(absent::contains)
              .findFirst()
              .or(() -> Spelling.meant(key, absent));
      if (meant.isPresent()) {
        throw refuse(
            key,
            "this model has no such setting. Did you mean %s? Rename the key, or remove it"
                .formatted(meant.get()));
      }
    }
    sections.values().forEach(ConfigFile::review);
    if (!defaultSizes.isEmpty()) {
      LOG.warn("{} leaves sizes out, which take Transformers' defaults: {}", source, defaultSizes);
    }
  }

  /** Whether the setting is there under none of the names that this model reads. */
  private boolean isAbsent(String setting) {
    return namesOf(setting).stream().noneMatch(name -> asked.contains(name) && root.has(name));
  }

  private static List<String> namesOf(String key) {
    return SYNONYMS.stream().filter(names -> names.contains(key)).findAny().orElse(List.of(key));
  }

  /** The keys that nothing has asked for; those within a section are dotted. */
  public Stream<String> unread() {
    return Stream.concat(
        unreadHere(),
        sections.entrySet().stream()
            .flatMap(
                section -> section.getValue().unread().map(key -> section.getKey() + "." + key)));
  }

  private Stream<String> unreadHere() {
    return root.propertyStream().map(Map.Entry::getKey).filter(key -> !asked.contains(key));
  }

  private JsonNode ask(String key) {
    asked.add(key);
    return root.has(key) ? root.path(key) : defaults.path(key);
  }

  /** The file's text with {@code changes}. */
  public String with(Map<String, Object> changes) {
    ObjectNode copy = root.deepCopy();
    changes.forEach((key, value) -> copy.set(key, Json.MAPPER.valueToTree(value)));
    return copy.toPrettyString() + "\n";
  }

  /** The file's text for a folder whose weights have the type that PyTorch calls {@code dtype}. */
  public String withType(String dtype) {
    return with(
        root.has("torch_dtype")
            ? Map.of("dtype", dtype, "torch_dtype", dtype)
            : Map.of("dtype", dtype));
  }
}
