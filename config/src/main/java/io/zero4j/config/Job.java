package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.graph.rewrite.ActivationPolicy;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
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
    JSONL,
    CSV,
    PARQUET,
    UINT16,
    UINT32,
    RANDOM
  }

  /**
   * The {@code data} section.
   *
   * @param path empty only for {@link Format#RANDOM}, and with a {@linkplain #mix mix}
   * @param formatStated false if the format only follows from other keys
   * @param cache where ids are kept, if not in the user's cache
   */
  public record Data(
      Optional<Path> path,
      Format format,
      boolean formatStated,
      int sequenceLength,
      boolean shuffle,
      Tokenizer tokenizer,
      Fields fields,
      Optional<Path> chatTemplate,
      Optional<Path> cache,
      HeldOut heldOut) {
    public Data withFormat(Format found) {
      return new Data(
          path,
          found,
          formatStated,
          sequenceLength,
          shuffle,
          tokenizer,
          fields,
          chatTemplate,
          cache,
          heldOut);
    }
  }

  /**
   * What {@code data.tokenizer} names: a path, bytes, or neither.
   *
   * @param replacesOwn whether it may differ from the one that the model was trained with
   */
  public record Tokenizer(Optional<Path> path, boolean bytes, boolean replacesOwn) {}

  /** The fields that the job names: a prompt and a completion, a text, or a conversation. */
  public record Fields(
      List<String> prompt,
      Optional<String> completion,
      Optional<String> text,
      Optional<String> messages) {}

  /**
   * What is evaluated, and when. There is nothing to evaluate if all three are empty.
   *
   * @param share of the training data: a fraction, or a number of samples
   */
  public record HeldOut(Optional<Path> path, OptionalDouble share, OptionalInt every) {}

  /** The text that is generated at the end, of at most {@code tokens}. */
  public record Sample(int tokens, Optional<String> prompt) {}

  /** How the weights are saved. */
  public record Export(DataType type, long shardBytes) {}

  /** A monitor that is switched on, by the name of its section. */
  public record Monitor(String section, Optional<Path> folder, String jobName) {}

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
    CUDA;

    /** As users write it, and so as a shell completes it. */
    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  private final Values values;

  Job(MergedConfig merged) {
    values = new Values(merged, new Context(1, false, OptionalLong.empty(), Context.Use.JOB));
    check(values);
  }

  /** Which activations are kept, which needs no other key of a job. */
  public ActivationPolicy activations() {
    return Recomputation.policy(values);
  }

  /** Whether {@code model.recompute} is "auto". */
  public boolean choosesRecomputation() {
    return Recomputation.isAuto(values);
  }

  /** {@code model.recompute_budget}. */
  public OptionalLong recomputeBudget() {
    return Recomputation.budget(values);
  }

  /** {@code data.sequence_length}, if the config has it. */
  public OptionalInt sequenceLength() {
    return values.countIfAny("data.sequence_length");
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
          case "model.path" ->
              new Folder(HubCache.find(values, "model.path", HubCache.Repository.MODEL));
          case "model.config" ->
              new ConfigFile(HubCache.find(values, "model.config", HubCache.Repository.MODEL));
          case "model.preset" -> new Preset(values.get("model.preset").asText());
          default -> new InlineConfig(InlineModel.json(values));
        };
    return new Model(
        source,
        activations().blocks() == Integer.MAX_VALUE,
        numberIfAny("model.dropout"),
        texts("model.freeze"),
        texts("model.no_decay"));
  }

  /** Whether a row holds several records. */
  public boolean packs() {
    return values.flag(DataKeys.PACK);
  }

  /** The adapter that is trained in place of the model's own weights, if any. */
  public Optional<LoraKeys.Choice> adapter() {
    faults("model").requireAccepted();
    return LoraKeys.read(values);
  }

  /** Whether the base under that adapter is kept in 4 bits. */
  public boolean quantizesBase() {
    return LoraKeys.quantizesBase(values);
  }

  /** Whether the blocks run in FP8, in which the base under an adapter is then kept. */
  public boolean usesFp8() {
    return values.flag(Fp8Keys.ENABLED);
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
        pathIfAny("data.path")
            .map(_ -> HubCache.find(values, "data.path", HubCache.Repository.DATASET)),
        Format.valueOf(DataKeys.format(values).toUpperCase(Locale.ROOT)),
        values.has("data.format"),
        values.count("data.sequence_length"),
        values.flag("data.shuffle"),
        DataKeys.tokenizer(values),
        new Fields(
            texts(DataKeys.PROMPT),
            textIfAny(DataKeys.COMPLETION),
            textIfAny("data.text"),
            textIfAny(DataKeys.MESSAGES)),
        pathIfAny(DataKeys.CHAT_TEMPLATE),
        pathIfAny("data.cache"),
        new HeldOut(
            pathIfAny(DataKeys.EVAL_PATH),
            numberIfAny(DataKeys.HOLDOUT),
            values.countIfAny("train.eval_every")));
  }

  /** {@code data.mix}; empty without it. */
  public List<DataMix.Ingredient> mix() {
    return DataMix.of(values, data());
  }

  /** {@code train.epochs}, which the trainer turns into steps once it has read the data. */
  public OptionalDouble epochs() {
    return numberIfAny("train.epochs");
  }

  /** {@code train.allow_changes}: what may differ from the checkpoint that the run resumes. */
  public List<String> allowedChanges() {
    return DataKeys.changes(values.get(DataKeys.ALLOW_CHANGES));
  }

  public Sample sample() {
    return new Sample(values.count("train.sample_tokens"), textIfAny("train.sample_prompt"));
  }

  public Export export() {
    String shard = "train.export_shard_bytes";
    return new Export(
        DataType.valueOf(values.word("train.export_dtype").toUpperCase(Locale.ROOT)),
        values.has(shard) ? values.whole(shard) : Long.MAX_VALUE);
  }

  /** The monitor {@code tensorboard} or {@code csv_monitor}, if it is on. */
  public Optional<Monitor> monitor(String section) {
    String path = section + ".output_path";
    return values.flag(section + ".enabled")
        ? Optional.of(
            new Monitor(
                section,
                pathIfAny(path).filter(_ -> !values.word(path).isEmpty()),
                values.get(section + ".job_name").asText()))
        : Optional.empty();
  }

  private Optional<Path> pathIfAny(String key) {
    return values.has(key) ? Optional.of(values.path(key)) : Optional.empty();
  }

  private Optional<String> textIfAny(String key) {
    return values.has(key) ? Optional.of(values.get(key).asText()) : Optional.empty();
  }

  private OptionalDouble numberIfAny(String key) {
    return values.has(key) ? OptionalDouble.of(values.number(key)) : OptionalDouble.empty();
  }

  public Train train() {
    faults("train").requireAccepted();
    return new Train(
        values.steps().orElse(Integer.MAX_VALUE),
        values.whole("train.seed"),
        values.flag("train.export"));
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
    if (!values.word("data.format").equals("random") && values.under(DataMix.KEY).isEmpty()) {
      require(values, "data.path", "name the file to train on");
    }
    DataKeys.check(values);
    LoraKeys.check(values);
    require(values, "data.sequence_length", "give the tokens in a sample");
    if (!values.has("train.epochs")) {
      require(values, "train.steps", "give the number of optimizer steps, or train.epochs");
    }
    Recomputation.settle(values);
    InlineModel.ignoreUnusedKeys(values);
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

  private Report faults(String section) {
    List<Report.Row> rows =
        values.faults().refused().stream()
            .filter(row -> (row.key() + ".").startsWith(section + "."))
            .toList();
    return new Report(rows, List.of(), List.of());
  }
}
