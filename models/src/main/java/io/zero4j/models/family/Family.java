package io.zero4j.models.family;

import io.zero4j.models.decoder.Decoder;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.StoredWeights;
import io.zero4j.models.layer.ParameterSource;
import java.util.Locale;
import java.util.OptionalDouble;

/** A {@code config.json} that has been understood, with the defaults of Transformers. */
public sealed interface Family permits Gpt2, Llama {
  /** Makes the model. Fresh weights are distributed as Transformers makes them. */
  Decoder build(ParameterSource source, long seed);

  /**
   * Brings stored tensors to the names that {@link #build} asks for, and drops those that are no
   * weights.
   */
  void respell(StoredWeights stored);

  /**
   * Reads a config.
   *
   * @param dropout replaces every dropout rate in it
   * @throws BadInputException if it cannot be trained as Transformers would
   */
  static Family of(ConfigFile file, OptionalDouble dropout) {
    String named = file.texts("architectures").stream().findFirst().orElse("");
    String implied = named.replaceFirst("(LMHeadModel|ForCausalLM)$", "").toLowerCase(Locale.ROOT);
    return switch (file.text("model_type", implied)) {
      case "gpt2" -> new Gpt2(new Settings(file, "gpt2", "GPT2", "LMHeadModel", dropout));
      case "llama" -> Llama.llama(new Settings(file, "llama", "Llama", "ForCausalLM", dropout));
      case "qwen2" -> Llama.qwen2(new Settings(file, "qwen2", "Qwen2", "ForCausalLM", dropout));
      default ->
          throw file.refuse(
              "model_type",
              "the supported architectures are gpt2, llama and qwen2, so use such a model");
    };
  }
}
