package io.zero4j.models.family;

import io.zero4j.graph.Lora;
import io.zero4j.graph.ParameterSource;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.StoredWeights;
import io.zero4j.runtime.BadInputException;
import java.util.List;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** A {@code config.json} that has been understood, with the defaults of Transformers. */
public final class Family {
  static final String HEAD = "lm_head";
  private static final String WEIGHT = ".weight";

  /** Where a multimodal folder keeps its text model, in both of Transformers' spellings. */
  private static final Pattern TEXT_MODEL =
      Pattern.compile("^(model\\.language_model\\.|language_model\\.(model\\.)?)");

  private static final Pattern VISION =
      Pattern.compile("(model\\.)?(vision_tower|multi_modal_projector)\\..*");

  /**
   * A family whose language model is the class {@code stem + ending} in Transformers.
   *
   * @param defaults JSON
   */
  record Known(
      String type,
      String stem,
      String ending,
      String defaults,
      Function<Settings, Architecture> reader) {
    Known(String type, String stem, String defaults, Function<Settings, Architecture> reader) {
      this(type, stem, "ForCausalLM", defaults, reader);
    }
  }

  private static final Known GEMMA =
      new Known("gemma3_text", "Gemma3", Gemma3.DEFAULTS, Gemma3::new);
  private static final List<Known> KNOWN =
      List.of(
          new Known(
              "gpt2", "GPT2", "LMHeadModel", "{}", settings -> new Gpt2(Gpt2Config.read(settings))),
          new Known("llama", "Llama", "{}", Llama::new),
          new Known("mistral", "Mistral", Mistral.DEFAULTS, Mistral::new),
          new Known("mixtral", "Mixtral", Mixtral.DEFAULTS, Mixtral::new),
          new Known("qwen2", "Qwen2", Qwen2.DEFAULTS, Qwen2::new),
          new Known("qwen3", "Qwen3", Qwen3.DEFAULTS, Qwen3::new),
          new Known("qwen3_moe", "Qwen3Moe", Qwen3Moe.DEFAULTS, Qwen3Moe::new),
          new Known("phi3", "Phi3", Phi3.DEFAULTS, Phi3::new),
          GEMMA);

  private final Architecture architecture;
  private final String json;
  private final boolean multimodal;

  private Family(ConfigFile file, Known known, OptionalDouble dropout, boolean multimodal) {
    Settings settings = new Settings(file, known, dropout);
    this.architecture = known.reader.apply(settings);
    this.json = settings.json();
    this.multimodal = multimodal;
  }

  /**
   * Reads a config.
   *
   * @param dropout replaces every dropout rate in it
   * @throws BadInputException if it cannot be trained as Transformers would
   */
  public static Family of(ConfigFile file, OptionalDouble dropout) {
    String named = file.texts("architectures").stream().findFirst().orElse("");
    String implied =
        KNOWN.stream()
            .filter(known -> named.equalsIgnoreCase(known.stem + known.ending))
            .map(Known::type)
            .findAny()
            .orElse("");
    String type = file.text("model_type", implied);
    if (type.equals("gemma3")) {
      Settings.forbidQuantization(file);
      if (!file.has("text_config")) {
        throw file.refuse(
            "text_config",
            "a multimodal Gemma 3 keeps its text model's settings there. For a text model, set model_type to gemma3_text");
      }
      return new Family(file.section("text_config"), GEMMA, dropout, true);
    }
    String supported = KNOWN.stream().map(Known::type).collect(Collectors.joining(", "));
    Known known =
        KNOWN.stream()
            .filter(each -> each.type.equals(type))
            .findAny()
            .orElseThrow(
                () ->
                    file.refuse(
                        "model_type",
                        "the supported architectures are "
                            + supported
                            + " and gemma3, so use such a model"));
    return new Family(file, known, dropout, false);
  }

  /**
   * Brings stored tensors to the names that {@link #build} asks for, and drops those that are no
   * weights.
   */
  public void respell(StoredWeights stored) {
    if (multimodal) {
      stored.passOver(VISION);
      stored.rename(name -> TEXT_MODEL.matcher(name).replaceFirst(""));
    }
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
  public LanguageModel build(ParameterSource source, long seed, Optional<Lora> lora) {
    return new CausalLm(architecture, json, source, seed, lora);
  }
}
