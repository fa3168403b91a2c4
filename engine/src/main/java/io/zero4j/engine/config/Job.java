package io.zero4j.engine.config;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.OptionalInt;
import java.util.OptionalLong;

/**
 * The sections that only the trainer reads. They need no {@link Context}, so the model can be
 * loaded before the config is resolved. Reading one that is incomplete throws {@link
 * BadInputException}.
 */
public final class Job {
  static final String INLINE = "model.config.";

  private static final List<String> CHOICES = List.of("model.path", "model.config", "model.preset");

  /** Where a model comes from. */
  public sealed interface Source {}

  /** {@code model.path}: a Hugging Face folder with weights. */
  public record Folder(Path path) implements Source {}

  /** {@code model.config} as a path. */
  public record ConfigFile(Path path) implements Source {}

  /** {@code model.config} written inline. */
  public record InlineConfig(JsonNode json) implements Source {}

  /** {@code model.preset}. */
  public record Preset(String name) implements Source {}

  /**
   * The {@code model} section.
   *
   * @param dropout replaces every dropout rate of its config
   * @param frozen patterns of the parameters that are not trained
   * @param undecayed patterns of those without weight decay
   */
  public record Model(
      Source source,
      boolean recompute,
      OptionalDouble dropout,
      List<String> frozen,
      List<String> undecayed) {}

  /** How data is stored. */
  public enum Format {
    TEXT,
    UINT16,
    UINT32,
    RANDOM
  }

  /**
   * The {@code data} section.
   *
   * @param path empty only for {@link Format#RANDOM}
   */
  public record Data(Optional<Path> path, Format format, int sequenceLength, boolean shuffle) {}

  /** The {@code train} section. */
  public record Train(int steps, long seed, boolean export) {}

  /**
   * The keys of the {@code train} section that concern checkpoints.
   *
   * @param resumeNewest whether {@code train.resume} is true
   * @param resumeFrom its path, if it is one
   */
  public record Saving(
      OptionalInt every, OptionalInt keep, boolean resumeNewest, Optional<Path> resumeFrom) {}

  /** Where to train. */
  public enum DeviceChoice {
    AUTO,
    CPU,
    CUDA
  }

  private final Values values;

  public Job(Merged merged) {
    values = new Values(merged, new Context(1, false, OptionalLong.empty(), Context.Use.JOB));
    check(values);
  }

  /** Whether the config has a {@code model} section at all. */
  public boolean hasModel() {
    return !values.under("model.").isEmpty();
  }

  /** Whether every section can be read. */
  public boolean isComplete() {
    return List.of("model", "data", "train", "runtime").stream()
        .allMatch(section -> faults(section).refused().isEmpty());
  }

  public Model model() {
    faults("model").requireAccepted();
    Source source =
        switch (choices(values).getFirst().name()) {
          case "model.path" -> new Folder(values.path("model.path"));
          case "model.config" -> new ConfigFile(values.path("model.config"));
          case "model.preset" -> new Preset(values.get("model.preset").asText());
          default -> new InlineConfig(inline());
        };
    return new Model(
        source,
        values.flag("model.recompute"),
        values.has("model.dropout")
            ? OptionalDouble.of(values.get("model.dropout").asDouble())
            : OptionalDouble.empty(),
        texts("model.freeze"),
        texts("model.no_decay"));
  }

  /** A string or a list of them; none where the key is absent. */
  private List<String> texts(String key) {
    JsonNode value = values.get(key);
    return value.isTextual()
        ? List.of(value.asText())
        : value.valueStream().map(JsonNode::asText).toList();
  }

  public Data data() {
    faults("data").requireAccepted();
    return new Data(
        values.has("data.path") ? Optional.of(values.path("data.path")) : Optional.empty(),
        Format.valueOf(values.word("data.format").toUpperCase(Locale.ROOT)),
        values.count("data.sequence_length"),
        values.flag("data.shuffle"));
  }

  public Train train() {
    faults("train").requireAccepted();
    return new Train(
        values.count("train.steps"), values.whole("train.seed"), values.flag("train.export"));
  }

  public Saving saving() {
    faults("train").requireAccepted();
    boolean named = values.get("train.resume").isTextual();
    return new Saving(
        values.countIfAny("train.save_every"),
        values.countIfAny("train.keep"),
        !named && values.flag("train.resume"),
        named ? Optional.of(values.path("train.resume")) : Optional.empty());
  }

  /** {@code runtime.ranks}. */
  public OptionalInt ranks() {
    return values.countIfAny("runtime.ranks");
  }

  /** {@code runtime.device}. */
  public DeviceChoice device() {
    return DeviceChoice.valueOf(values.word("runtime.device").toUpperCase(Locale.ROOT));
  }

  /** Which way of naming a model a key belongs to; empty for any other key. */
  static String modelChoice(String name) {
    return name.startsWith(INLINE) ? INLINE : CHOICES.contains(name) ? name : "";
  }

  /** Refuses what a job lacks. */
  static void check(Values values) {
    if (values.context().isLibrary()) {
      return;
    }
    List<Setting> choices = choices(values);
    if (choices.isEmpty()) {
      values.missing("model", "set model.path, model.config or model.preset");
    }
    for (Setting choice : choices.stream().skip(1).toList()) {
      values.refuse(
          choice.name(), choices.getFirst().name() + " names the model already; keep one");
    }
    if (!values.word("data.format").equals("random")) {
      require(values, "data.path", "name the file to train on");
    }
    // Read as text, a token file would train without complaint, on nonsense.
    if (!values.has("data.format")
        && values.word("data.path").matches(".*\\.(bin|npy|jsonl|gz|parquet)")) {
      values.missing(
          "data.format", "data.path does not look like plain text, so say text, uint16 or uint32");
    }
    require(values, "data.sequence_length", "give the tokens in a sample");
    require(values, "train.steps", "give the number of optimizer steps");
  }

  private static void require(Values values, String name, String cure) {
    if (!values.has(name)) {
      values.missing(name, cure);
    }
  }

  /** The first setting of each way in which the config names a model. */
  private static List<Setting> choices(Values values) {
    Map<String, Setting> first = new LinkedHashMap<>();
    for (Setting setting : values.under("model.")) {
      if (setting.hasValue() && !modelChoice(setting.name()).isEmpty()) {
        first.putIfAbsent(modelChoice(setting.name()), setting);
      }
    }
    return List.copyOf(first.values());
  }

  private JsonNode inline() {
    ObjectNode root = JsonNodeFactory.instance.objectNode();
    for (Setting setting : values.under(INLINE)) {
      List<String> path = List.of(setting.name().substring(INLINE.length()).split("\\.", -1));
      ObjectNode parent = root;
      for (String name : path.subList(0, path.size() - 1)) {
        parent = parent.get(name) instanceof ObjectNode child ? child : parent.putObject(name);
      }
      parent.set(path.getLast(), setting.value().deepCopy());
    }
    return root;
  }

  private Report faults(String section) {
    List<Report.Row> rows =
        values.faults().refused().stream()
            .filter(row -> (row.key() + ".").startsWith(section + "."))
            .toList();
    return new Report(rows, List.of(), List.of());
  }
}
