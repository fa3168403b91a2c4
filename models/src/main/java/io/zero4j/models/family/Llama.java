package io.zero4j.models.family;

import io.zero4j.models.decoder.Architecture;
import io.zero4j.models.decoder.Block;
import io.zero4j.models.decoder.Dimensions;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.layer.Embedding;
import io.zero4j.models.layer.Linear;
import io.zero4j.models.layer.Norm;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;

/**
 * Llama: rotary positions, RMS norms, grouped queries and SwiGLU. Qwen2 differs only in its
 * defaults and in where it has biases.
 */
final class Llama implements Design {
  private static final Names NAMES =
      new Names(
          "model.",
          "embed_tokens",
          "layers",
          "norm",
          Pattern.compile(".*\\.rotary_emb\\.inv_freq"));

  /** Which products have biases. */
  private record Biases(boolean qkv, boolean output, boolean mlp) {}

  /** What Transformers takes where a config is silent. */
  private record Defaults(int vocabulary, int positions, int innerWidth) {}

  private final Architecture architecture;
  private final Biases biases;
  private final float epsilon;
  private final int paddingId;

  private Llama(Settings settings, Defaults defaults, Biases biases) {
    ConfigFile file = settings.file;
    if (!List.of("silu", "swish").contains(file.text("hidden_act", "silu"))) {
      throw file.refuse("hidden_act", "only silu is supported, so use such a model");
    }
    Dimensions sizes = sizes(file, defaults);
    // Left out, it would be 32 for a Qwen2 in Transformers, and the weights would not load.
    settings.state("num_key_value_heads", sizes.keyHeads());
    Architecture.Dropouts dropouts =
        new Architecture.Dropouts(0, settings.rate("attention_dropout", 0), 0);
    architecture =
        new Architecture(
            sizes,
            Architecture.Activation.SWIGLU,
            Rope.read(file, sizes.positions()),
            dropouts,
            settings.json());
    this.biases = biases;
    epsilon = (float) file.number("rms_norm_eps", 1e-6);
    paddingId = file.index("pad_token_id", sizes.vocabulary()).orElse(-1);
  }

  static Llama llama(Settings settings) {
    boolean attention = settings.file.flag("attention_bias", false);
    return new Llama(
        settings,
        new Defaults(32_000, 2048, 11_008),
        new Biases(attention, attention, settings.file.flag("mlp_bias", false)));
  }

  static Llama qwen2(Settings settings) {
    ConfigFile file = settings.file;
    file.require("use_sliding_window", false);
    if (!file.texts("layer_types").stream().allMatch("full_attention"::equals)) {
      throw file.refuse("layer_types", "only full_attention is supported, so use such a model");
    }
    return new Llama(
        settings, new Defaults(151_936, 32_768, 22_016), new Biases(true, false, false));
  }

  private static Dimensions sizes(ConfigFile file, Defaults defaults) {
    int width = file.size("hidden_size", 4096, Settings.MOST_COLUMNS);
    int heads = file.size("num_attention_heads", 32, Settings.MOST_COLUMNS);
    int keyHeads =
        file.has("num_key_value_heads") ? file.size("num_key_value_heads", 0, heads) : heads;
    if (heads % keyHeads != 0) {
      throw file.refuse(
          "num_key_value_heads", "use a number that divides num_attention_heads, " + heads);
    }
    if (!file.has("head_dim") && width % heads != 0) {
      throw file.refuse(
          "num_attention_heads", "use a number of heads that divides the width, " + width);
    }
    int headSize =
        file.has("head_dim")
            ? file.size("head_dim", 0, Settings.MOST_COLUMNS / heads)
            : width / heads;
    if (headSize % 2 != 0) {
      throw file.refuse(
          file.has("head_dim") ? "head_dim" : "num_attention_heads",
          "rotary positions need heads of an even size, not " + headSize);
    }
    return new Dimensions(
        file.size("vocab_size", defaults.vocabulary, Settings.MOST_ROWS),
        file.size("max_position_embeddings", defaults.positions, Settings.MOST_ROWS),
        file.size("num_hidden_layers", 32, Settings.MOST_LAYERS),
        heads,
        keyHeads,
        headSize,
        width,
        file.size("intermediate_size", defaults.innerWidth, 4 * Settings.MOST_COLUMNS));
  }

  @Override
  public Names names() {
    return NAMES;
  }

  @Override
  public Architecture architecture() {
    return architecture;
  }

  @Override
  public boolean tiedByDefault() {
    return false;
  }

  @Override
  public Embedding embedding(Weights weights, Parameter tokens) {
    return new Embedding(tokens, null, paddingId);
  }

  @Override
  public Norm norm(Weights weights, String name) {
    return Norm.rms(weights.source(), name, architecture.sizes().width(), epsilon);
  }

  @Override
  public Block.Branch attention(Weights weights, String name) {
    Dimensions sizes = architecture.sizes();
    int queries = sizes.heads() * sizes.headSize();
    int keys = sizes.keyHeads() * sizes.headSize();
    Products products = new Products(weights, name + ".self_attn.");
    return new Block.Branch(
        norm(weights, name + ".input_layernorm"),
        products.of(sizes.width(), biases.qkv, List.of("q", "k", "v"), queries, keys, keys),
        products.of(queries, biases.output, List.of("o"), sizes.width()));
  }

  @Override
  public Block.Branch mlp(Weights weights, String name) {
    int width = architecture.sizes().width();
    int inner = architecture.sizes().innerWidth();
    Products products = new Products(weights, name + ".mlp.");
    return new Block.Branch(
        norm(weights, name + ".post_attention_layernorm"),
        products.of(width, biases.mlp, List.of("gate", "up"), inner, inner),
        products.of(inner, biases.mlp, List.of("down"), width));
  }

  /** Makes the products whose names start with {@code prefix}. */
  private record Products(Weights weights, String prefix) {
    /** One product for the projections {@code names}, which have these numbers of outputs. */
    Linear of(int inputs, boolean biased, List<String> names, int... outputs) {
      List<Parameter> matrices = new ArrayList<>();
      List<Parameter> biases = new ArrayList<>();
      for (int i = 0; i < outputs.length; i++) {
        String module = prefix + names.get(i) + "_proj";
        matrices.add(weights.matrix(module, outputs[i], inputs));
        if (biased) {
          biases.add(weights.bias(module, outputs[i]));
        }
      }
      return Linear.outputsByInputs(matrices, biases);
    }
  }
}
