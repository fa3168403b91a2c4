package io.zero4j.models.lora;

import io.zero4j.graph.Lora;
import io.zero4j.graph.ParameterSource;
import io.zero4j.models.ExportSettings;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.ModelWriter;
import io.zero4j.models.Models;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.Safetensors;
import io.zero4j.models.file.StoredWeights;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Parameter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;

/**
 * A LoRA adapter on its base: the model that the two make, and which of its parameters are the
 * adapter's. It is immutable, and holds no weights.
 */
public final class Adapter {
  private static final String PREFIX = "base_model.model.";

  private final Base base;
  private final LoraConfig config;
  private final PeftModules modules;
  private final Set<String> targets;
  private final Set<String> saved;
  private final LanguageModel model;

  /**
   * The model under an adapter.
   *
   * @param name its folder, by which PEFT finds it; empty for fresh weights
   * @param multimodal whether that folder has more than the text model
   */
  public record Base(LanguageModel model, Optional<String> name, boolean multimodal) {
    /** A model from {@code folder}, or else with fresh weights. */
    public static Base of(LanguageModel model, Optional<Path> folder) {
      return new Base(
          model,
          folder.map(path -> path.toAbsolutePath().normalize().toString()),
          folder
              .filter(path -> ConfigFile.read(path.resolve(ConfigFile.NAME)).has("text_config"))
              .isPresent());
    }
  }

  private Adapter(
      Base base,
      PeftModules modules,
      LoraConfig config,
      Optional<StoredWeights> stored,
      ModelOptions options) {
    this.base = base;
    this.config = config;
    this.modules = modules;
    targets = modules.targets(config);
    saved = modules.saved(config);
    Map<String, Parameter> given = new HashMap<>();
    base.model.parameters().forEach(parameter -> given.put(parameter.name(), parameter));
    Parameter embedding = Objects.requireNonNull(given.get(modules.embedding() + ".weight"));
    ParameterSource source =
        fresh -> {
          if (stored.isPresent() && owns(fresh)) {
            return stored.get().take(fresh);
          }
          // All that the base can lack is a head that is no longer tied.
          return isLowRank(fresh)
              ? fresh
              : fresh.startingFrom(given.getOrDefault(fresh.name(), embedding).initializer());
        };
    // PEFT trains a copy of each module that it saves, which unties the head.
    boolean untied = saved.contains(PeftModules.HEAD) || saved.contains(modules.embedding());
    String json = base.model.configJson();
    Lora lora = config.lora().on(targets::contains).training(saved::contains);
    model =
        Models.fromSource(
            untied
                ? ConfigFile.parse(json, ConfigFile.NAME).with(Map.of("tie_word_embeddings", false))
                : json,
            source,
            options.with(lora));
    stored.ifPresent(StoredWeights::checkAllTaken);
  }

  /**
   * A new adapter, with which the model at first computes what its base does.
   *
   * @throws BadInputException if a name in {@code config} matches nothing
   */
  public static Adapter fresh(Base base, LoraConfig config, ModelOptions options) {
    PeftModules modules = new PeftModules(base.model, base.multimodal);
    modules.requireUsed(config);
    return new Adapter(base, modules, config, Optional.empty(), options);
  }

  /**
   * The adapter of a PEFT folder.
   *
   * @throws BadInputException if it does not fit the base, or has an option that we lack
   */
  public static Adapter read(Base base, Path folder, ModelOptions options) {
    Path file = folder.resolve(ConfigFile.OF_ADAPTER);
    if (!Files.isRegularFile(file)) {
      throw new BadInputException(
          "%s is not a folder with an %s: name a PEFT folder on this machine, such as a run's adapter/"
              .formatted(folder, ConfigFile.OF_ADAPTER));
    }
    LoraConfig config = LoraConfig.read(ConfigFile.read(file), file.toString());
    StoredWeights stored = StoredWeights.openAdapter(folder);
    stored.rename(
        name -> name.startsWith(PREFIX) ? PeftModules.ours(name.substring(PREFIX.length())) : name);
    return new Adapter(
        base, new PeftModules(base.model, base.multimodal), config, Optional.of(stored), options);
  }

  /** The adapter whose {@link #configJson} was kept with its model's, without their weights. */
  public static Adapter described(String modelJson, String json, String source) {
    ConfigFile file = ConfigFile.parse(json, source);
    String key = "base_model_name_or_path";
    Base base =
        new Base(
            Models.fromConfig(modelJson, source, ModelOptions.of(0)),
            file.has(key) ? Optional.of(file.text(key, "")) : Optional.empty(),
            file.texts("target_modules").stream()
                .anyMatch(name -> name.startsWith(PeftModules.TEXT_MODEL)));
    return fresh(base, LoraConfig.read(file, source), ModelOptions.of(0));
  }

  /** The base with the adapter. */
  public LanguageModel model() {
    return model;
  }

  /** The low-rank matrices, and the modules that are saved whole. */
  public List<Parameter> parameters() {
    return model.parameters().stream().filter(this::owns).toList();
  }

  /** The model's other parameters, which keep the base's weights. */
  public List<Parameter> baseParameters() {
    return model.parameters().stream().filter(parameter -> !owns(parameter)).toList();
  }

  private boolean owns(Parameter parameter) {
    return isLowRank(parameter) || saved.contains(PeftModules.of(parameter));
  }

  static boolean isLowRank(Parameter parameter) {
    return parameter.name().endsWith(".lora_A.weight")
        || parameter.name().endsWith(".lora_B.weight");
  }

  /** What {@code B A x} is multiplied by. */
  public double scale() {
    return config.lora().scale();
  }

  /** PEFT's {@code fan_in_fan_out}: whether a linear layer's weight has a row for each input. */
  boolean isTransposed() {
    return ConfigFile.parse(model.configJson(), ConfigFile.NAME)
        .text("model_type", "")
        .equals("gpt2");
  }

  /** The text of {@code adapter_config.json}. */
  public String configJson() {
    Map<String, Object> keys = new LinkedHashMap<>();
    keys.put("peft_type", "LORA");
    keys.put("task_type", "CAUSAL_LM");
    base.name.ifPresent(name -> keys.put("base_model_name_or_path", name));
    keys.put("r", config.rank());
    // Some servers take only a whole number, as PEFT's own annotation does.
    keys.put(
        "lora_alpha",
        config.alpha() % 1 == 0 ? (Object) (long) config.alpha() : (Object) config.alpha());
    keys.put("lora_dropout", config.dropout());
    keys.put("use_rslora", config.rankStabilized());
    keys.put("target_modules", modules.asTargets(targets));
    if (!saved.isEmpty()) {
      keys.put("modules_to_save", modules.asSaved(saved));
    }
    keys.put("bias", "none");
    keys.put("fan_in_fan_out", isTransposed());
    keys.put("inference_mode", true);
    return ConfigFile.parse("{}", ConfigFile.OF_ADAPTER).with(keys);
  }

  /** Saves it as a PEFT folder, with the promises of {@link ModelWriter#write}, in one file. */
  public void write(ModelWriter.Weights weights, Path folder, ExportSettings export) {
    ModelWriter.write(
        new ModelWriter.FolderLayout(
            Map.of(Safetensors.OF_ADAPTER, parameters()),
            name -> PREFIX + modules.spelling(name),
            ConfigFile.OF_ADAPTER,
            configJson()),
        weights,
        folder,
        export);
  }
}
