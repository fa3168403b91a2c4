package io.zero4j.models.family;

import io.zero4j.graph.ParameterSource;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.StoredWeights;
import io.zero4j.runtime.BadInputException;
import java.util.Locale;
import java.util.Map;
import java.util.OptionalDouble;
import java.util.TreeMap;
import java.util.function.Function;

/** A {@code config.json} that has been understood, with the defaults of Transformers. */
public final class Family {
  static final String HEAD = "lm_head";
  private static final String WEIGHT = ".weight";

  /** A family whose language model is the class {@code stem + ending} in Transformers. */
  private record Known(String stem, String ending, Function<Settings, Architecture> reader) {}

  private static final Map<String, Known> BY_MODEL_TYPE =
      new TreeMap<>(
          Map.of(
              "gpt2",
                  new Known("GPT2", "LMHeadModel", settings -> new Gpt2(Gpt2Config.read(settings))),
              "llama", new Known("Llama", "ForCausalLM", Llama::new),
              "qwen2", new Known("Qwen2", "ForCausalLM", Qwen2::new),
              "qwen3", new Known("Qwen3", "ForCausalLM", Qwen3::new)));

  private final Architecture architecture;
  private final String json;

  private Family(Architecture architecture, String json) {
    this.architecture = architecture;
    this.json = json;
  }

  /**
   * Reads a config.
   *
   * @param dropout replaces every dropout rate in it
   * @throws BadInputException if it cannot be trained as Transformers would
   */
  public static Family of(ConfigFile file, OptionalDouble dropout) {
    String named = file.texts("architectures").stream().findFirst().orElse("");
    String implied = named.replaceFirst("(LMHeadModel|ForCausalLM)$", "").toLowerCase(Locale.ROOT);
    Known known = BY_MODEL_TYPE.get(file.text("model_type", implied));
    if (known == null) {
      throw file.refuse(
          "model_type",
          "the supported architectures are "
              + String.join(", ", BY_MODEL_TYPE.keySet())
              + ", so use such a model");
    }
    Settings settings = new Settings(file, known.stem, known.ending, dropout);
    Architecture architecture = known.reader.apply(settings);
    return new Family(architecture, settings.json());
  }

  /**
   * Brings stored tensors to the names that {@link #build} asks for, and drops those that are no
   * weights.
   */
  public void respell(StoredWeights stored) {
    Architecture.Names names = architecture.names();
    String prefix = names.body() + ".";
    stored.rename(
        name -> name.startsWith(prefix) || name.equals(HEAD + WEIGHT) ? name : prefix + name);
    stored.passOver(names.buffers());
    if (architecture.outline().tied()) {
      stored.tie(prefix + names.tokens() + WEIGHT, HEAD + WEIGHT);
    }
  }

  /** Makes the model. Fresh weights are distributed as Transformers makes them. */
  public LanguageModel build(ParameterSource source, long seed) {
    return new CausalLm(architecture, json, source, seed);
  }
}
