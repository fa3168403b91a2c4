package io.zero4j.models.gpt2;

import io.zero4j.models.file.ConfigFile;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/**
 * What decides a GPT-2's mathematics.
 *
 * @param innerWidth of the MLP
 * @param deviation of fresh weights
 * @param tied whether the head is the token embedding
 * @param json the {@code config.json} to save with fp32 weights
 */
public record Gpt2Config(
    int vocabulary,
    int positions,
    int layers,
    int heads,
    int width,
    int innerWidth,
    float epsilon,
    float deviation,
    boolean tied,
    String json) {
  private static final String ARCHITECTURE = "GPT2LMHeadModel";
  private static final List<String> TANH_GELUS =
      List.of("gelu_new", "gelu_pytorch_tanh", "gelu_fast");
  private static final List<String> DROPOUTS = List.of("attn_pdrop", "embd_pdrop", "resid_pdrop");

  private static final int MOST_LAYERS = 10_000;
  private static final int MOST_COLUMNS = 1 << 20;
  private static final int MOST_ROWS = 1 << 24;

  /**
   * Reads Transformers' settings, with its defaults.
   *
   * @param withoutDropout whether to train without the config's dropout, instead of refusing it
   * @throws BadInputException if a setting is not supported
   */
  public static Gpt2Config read(ConfigFile file, boolean withoutDropout) {
    checkMathematics(file);
    int width = file.size(file.spelling("n_embd", "hidden_size"), 768, MOST_COLUMNS);
    String headsKey = file.spelling("n_head", "num_attention_heads");
    int heads = file.size(headsKey, 12, MOST_COLUMNS);
    if (width % heads != 0) {
      throw file.refuse(headsKey, "use a number of heads that divides the width, " + width);
    }
    Map<String, Object> saved =
        new TreeMap<>(Map.of("model_type", "gpt2", "architectures", List.of(ARCHITECTURE)));
    for (String key : DROPOUTS) {
      if (file.number(key, 0.1) != 0 && !withoutDropout) {
        throw file.refuse(
            key,
            (file.has(key) ? "" : "Transformers takes that as 0.1, and ")
                + "dropout is not supported. Set the job key model.dropout: 0 to train without it");
      }
      saved.put(key, 0.0);
    }
    return new Gpt2Config(
        file.size("vocab_size", 50257, MOST_ROWS),
        file.size(file.spelling("n_positions", "max_position_embeddings"), 1024, MOST_ROWS),
        file.size(file.spelling("n_layer", "num_hidden_layers"), 12, MOST_LAYERS),
        heads,
        width,
        file.has("n_inner") ? file.size("n_inner", 0, 4 * MOST_COLUMNS) : 4 * width,
        (float) file.number("layer_norm_epsilon", 1e-5),
        (float) file.number("initializer_range", 0.02),
        file.flag("tie_word_embeddings", true),
        file.forExport(saved));
  }

  private static void checkMathematics(ConfigFile file) {
    if (!Set.of(ARCHITECTURE, "GPT2Model").containsAll(file.texts("architectures"))) {
      throw file.refuse(
          "architectures", "only the language model is supported, so use a " + ARCHITECTURE);
    }
    if (!TANH_GELUS.contains(file.text("activation_function", "gelu_new"))) {
      throw file.refuse(
          "activation_function", "only GELU's tanh form is supported, so use one of " + TANH_GELUS);
    }
    file.require("scale_attn_weights", true);
    file.require("scale_attn_by_inverse_layer_idx", false);
    file.require("add_cross_attention", false);
    file.require("is_causal", true);
    file.forbid("pruned_heads", "pruning is not supported, so use a model with all its heads");
    file.forbid(
        "quantization_config", "quantized weights are not supported, so use the original model");
    file.forbid(
        "auto_map",
        "models with code of their own are not supported. Remove the key if this is a plain GPT-2");
  }
}
