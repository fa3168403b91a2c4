package io.zero4j.models.family;

import io.zero4j.models.file.ConfigFile;
import java.util.List;

/** The {@code config.json} of a GPT-2, with Transformers' defaults. */
record Gpt2Config(
    Architecture.Outline outline,
    int layers,
    int heads,
    int innerWidth,
    double epsilon,
    float embeddingDropout,
    float attentionDropout,
    float residualDropout) {
  private static final List<String> TANH_GELUS =
      List.of("gelu_new", "gelu_pytorch_tanh", "gelu_fast");

  static Gpt2Config read(Settings settings) {
    ConfigFile file = settings.file;
    if (!TANH_GELUS.contains(file.text("activation_function", "gelu_new"))) {
      throw file.refuse(
          "activation_function", "only GELU's tanh form is supported, so use one of " + TANH_GELUS);
    }
    file.require("scale_attn_weights", true);
    file.require("scale_attn_by_inverse_layer_idx", false);
    int width = file.size(file.spelling("n_embd", "hidden_size"), 768, Settings.MOST_COLUMNS);
    String headsKey = file.spelling("n_head", "num_attention_heads");
    int heads = file.size(headsKey, 12, Settings.MOST_COLUMNS);
    if (width % heads != 0) {
      throw file.refuse(headsKey, "use a number of heads that divides the width, " + width);
    }
    int positions =
        file.size(
            file.spelling("n_positions", "max_position_embeddings"), 1024, Settings.MOST_ROWS);
    return new Gpt2Config(
        settings.outline(50_257, positions, width, true),
        file.size(file.spelling("n_layer", "num_hidden_layers"), 12, Settings.MOST_LAYERS),
        heads,
        file.has("n_inner") ? file.size("n_inner", 0, 4 * Settings.MOST_COLUMNS) : 4 * width,
        file.number("layer_norm_epsilon", 1e-5),
        settings.rate("embd_pdrop", 0.1),
        settings.rate("attn_pdrop", 0.1),
        settings.rate("resid_pdrop", 0.1));
  }
}
