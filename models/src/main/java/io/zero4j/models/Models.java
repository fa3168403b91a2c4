package io.zero4j.models;

import io.zero4j.graph.ParameterSource;
import io.zero4j.models.family.Family;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.StoredWeights;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Parameter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;

/**
 * Makes models. Whatever cannot be trained as Transformers would is refused with a {@link
 * BadInputException}.
 */
public final class Models {
  private Models() {}

  /** The names that {@link #fromPreset} knows. */
  public static List<String> presets() {
    return Presets.BY_NAME.keySet().stream().sorted().toList();
  }

  /** A well-known size, with fresh weights. */
  public static LanguageModel fromPreset(String name, ModelOptions options) {
    return fromPreset(name, options, 0);
  }

  /** The same for sequences of {@code length}: fresh weights with rotary positions suit any. */
  public static LanguageModel fromPreset(String name, ModelOptions options, int length) {
    String json = Presets.BY_NAME.get(name);
    if (json == null) {
      throw new BadInputException(
          "model.preset \"" + name + "\" is not known: use one of " + String.join(", ", presets()));
    }
    ConfigFile file = ConfigFile.parse(json, name);
    String positions = "max_position_embeddings";
    return fromConfig(
        file.size(positions, Integer.MAX_VALUE, Integer.MAX_VALUE) < length
            ? file.with(Map.of(positions, length))
            : json,
        name,
        options);
  }

  /**
   * The model that the text of a {@code config.json} describes, with fresh weights. Its spelling is
   * not checked, so that a checkpoint's opens as it was trained.
   *
   * @param source what messages call the text
   */
  public static LanguageModel fromConfig(String json, String source, ModelOptions options) {
    return build(
        Family.of(ConfigFile.parse(json, source), options.dropout()), fresh -> fresh, options);
  }

  /** The model of another's {@link LanguageModel#configJson}, with first weights from there. */
  public static LanguageModel fromSource(
      String json, ParameterSource source, ModelOptions options) {
    return build(
        Family.of(ConfigFile.parse(json, ConfigFile.NAME), options.dropout()), source, options);
  }

  /** As {@link #fromConfig(String, String, ModelOptions)}, but a misspelt key is refused. */
  public static LanguageModel fromInlineConfig(String json, String source, ModelOptions options) {
    return build(familyOf(ConfigFile.parse(json, source), options), fresh -> fresh, options);
  }

  /** The model that a {@code config.json} describes, with fresh weights. */
  public static LanguageModel fromConfig(Path file, ModelOptions options) {
    return build(familyOf(ConfigFile.read(file), options), fresh -> fresh, options);
  }

  /**
   * The model of a Hugging Face folder. Only headers are read here; each rank later reads the
   * ranges that it holds.
   */
  public static LanguageModel fromFolder(Path folder, ModelOptions options) {
    if (!Files.isRegularFile(folder.resolve(ConfigFile.NAME))) {
      if (Files.exists(folder.resolve(ConfigFile.OF_ADAPTER))) {
        throw new BadInputException(
            folder
                + " is an adapter, not a model: name its base in model.path, and it in model.adapter; or make a model of both with `zero4j merge MODEL ADAPTER DIR`");
      }
      throw new BadInputException(
          "%s is not a folder with a %s: point model.path at a Hugging Face folder on this machine, such as a run's model/ or what `zero4j export` makes of a checkpoint. Nothing is downloaded: `hf download NAME --local-dir FOLDER` fetches one from the Hub"
              .formatted(folder, ConfigFile.NAME));
    }
    Family family = familyOf(ConfigFile.read(folder.resolve(ConfigFile.NAME)), options);
    StoredWeights stored = StoredWeights.open(folder);
    family.respell(stored);
    LanguageModel model = build(family, stored::take, options);
    stored.checkAllTaken();
    return model;
  }

  /** The dotted keys of a model's config that do not bear on training, and are only exported. */
  public static List<String> unusedKeys(LanguageModel model) {
    ConfigFile file = ConfigFile.parse(model.configJson(), ConfigFile.NAME);
    Family.of(file, OptionalDouble.empty());
    // Data takes its EOS from there, if the tokenizer has none.
    return file.unread().filter(key -> !key.equals("eos_token_id")).toList();
  }

  private static Family familyOf(ConfigFile file, ModelOptions options) {
    Family family = Family.of(file, options.dropout());
    file.review();
    return family;
  }

  /**
   * What the model of a {@code config.json} computes outside training; see {@link
   * LanguageModel#mathematics}.
   */
  public static String mathematics(String json, String source) {
    return fromConfig(
            json,
            source,
            new ModelOptions(0, OptionalDouble.of(0), NamePatterns.NONE, NamePatterns.NONE))
        .mathematics();
  }

  private static LanguageModel build(Family family, ParameterSource source, ModelOptions options) {
    LanguageModel model =
        family.build(fresh -> options.treat(source.make(fresh)), options.seed(), options.lora());
    List<String> names = model.parameters().stream().map(Parameter::name).toList();
    options.frozen().requireUsed(names);
    options.undecayed().requireUsed(names);
    return model;
  }
}
