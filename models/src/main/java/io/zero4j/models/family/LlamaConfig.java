package io.zero4j.models.family;

import io.zero4j.graph.node.Attention;
import io.zero4j.graph.node.RotaryEmbedding;
import io.zero4j.models.file.ConfigFile;
import java.util.List;

/**
 * The {@code config.json} of a Llama, or of a family that is built like one.
 *
 * @param keyHeads divides {@code heads}
 * @param paddingId negative for none
 */
record LlamaConfig(
    Architecture.Outline outline,
    int layers,
    int heads,
    int keyHeads,
    int headSize,
    int innerWidth,
    Biases biases,
    RotaryEmbedding.Speeds rope,
    double epsilon,
    float attentionDropout,
    int paddingId) {
  /** Which linear layers have biases. */
  record Biases(boolean qkv, boolean output, boolean mlp) {
    static final Biases NONE = new Biases(false, false, false);
  }

  /** Reads a family's rotary settings. */
  interface RopeReader {
    RotaryEmbedding.Speeds read(ConfigFile file, int headSize, int positions);
  }

  static LlamaConfig read(Settings settings, Biases biases) {
    requireSilu(settings.file);
    return read(settings, biases, Rope::ofWholeHeads);
  }

  /** Where the config is silent, the family's own defaults come before Llama's. */
  static LlamaConfig read(Settings settings, Biases biases, RopeReader rope) {
    ConfigFile file = settings.file;
    int width = file.size("hidden_size", 4096, Settings.MOST_COLUMNS);
    int heads = file.size("num_attention_heads", 32, Settings.MOST_COLUMNS);
    int keyHeads =
        file.has("num_key_value_heads") ? file.size("num_key_value_heads", 0, heads) : heads;
    if (heads % keyHeads != 0) {
      throw file.refuse(
          "num_key_value_heads", "use a number that divides num_attention_heads, " + heads);
    }
    // Left out, it would be 32 for a Qwen in Transformers, and the weights would not load.
    settings.state("num_key_value_heads", keyHeads);
    int headSize = headSize(file, width, heads);
    int positions = file.size("max_position_embeddings", 2048, Settings.MOST_ROWS);
    Architecture.Outline outline = settings.outline(32_000, positions, width, false);
    return new LlamaConfig(
        outline,
        file.size("num_hidden_layers", 32, Settings.MOST_LAYERS),
        heads,
        keyHeads,
        headSize,
        file.size("intermediate_size", 11_008, 4 * Settings.MOST_COLUMNS),
        biases,
        rope.read(file, headSize, positions),
        file.number("rms_norm_eps", 1e-6),
        settings.rate("attention_dropout", 0),
        file.index("pad_token_id", outline.vocabulary()).orElse(-1));
  }

  private static int headSize(ConfigFile file, int width, int heads) {
    boolean given = file.has("head_dim");
    if (!given && width % heads != 0) {
      throw file.refuse(
          "num_attention_heads", "use a number of heads that divides the width, " + width);
    }
    int size = given ? file.size("head_dim", 0, Settings.MOST_COLUMNS / heads) : width / heads;
    if (size % 2 != 0) {
      throw file.refuse(
          given ? "head_dim" : "num_attention_heads",
          "rotary positions need heads of an even size, not " + size);
    }
    return size;
  }

  static void requireSilu(ConfigFile file) {
    if (!List.of("silu", "swish").contains(file.text("hidden_act", "silu"))) {
      throw file.refuse("hidden_act", "only silu is supported, so use such a model");
    }
  }

  /** Refuses the sliding windows that a Qwen's config can ask for. */
  static void requireFullAttention(ConfigFile file) {
    file.require("use_sliding_window", false);
    if (!file.texts("layer_types").stream().allMatch("full_attention"::equals)) {
      throw file.refuse("layer_types", "only full_attention is supported, so use such a model");
    }
  }

  /** Causal attention within the config's {@code sliding_window}, if it has one. */
  Attention.Scores windowed(ConfigFile file) {
    int window =
        file.has("sliding_window")
            ? file.size("sliding_window", 0, Integer.MAX_VALUE)
            : Integer.MAX_VALUE;
    return new Attention.Scores(true, window, Attention.Scores.plain(true, headSize).scale());
  }
}
