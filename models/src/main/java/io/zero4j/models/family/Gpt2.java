package io.zero4j.models.family;

import io.zero4j.models.decoder.Architecture;
import io.zero4j.models.decoder.Block;
import io.zero4j.models.decoder.Dimensions;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.layer.Embedding;
import io.zero4j.models.layer.Linear;
import io.zero4j.models.layer.Norm;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.regex.Pattern;

/** GPT-2: learnt positions, layer norms, GELU, and a bias on every product. */
final class Gpt2 implements Design {
  private static final Names NAMES =
      new Names(
          "transformer.",
          "wte",
          "h",
          "ln_f",
          Pattern.compile("transformer\\.h\\.\\d+\\.attn\\.(masked_)?bias"));
  private static final List<String> TANH_GELUS =
      List.of("gelu_new", "gelu_pytorch_tanh", "gelu_fast");

  private final Architecture architecture;
  private final float epsilon;

  Gpt2(Settings settings) {
    ConfigFile file = settings.file;
    if (!TANH_GELUS.contains(file.text("activation_function", "gelu_new"))) {
      throw file.refuse(
          "activation_function", "only GELU's tanh form is supported, so use one of " + TANH_GELUS);
    }
    file.require("scale_attn_weights", true);
    file.require("scale_attn_by_inverse_layer_idx", false);
    Architecture.Dropouts dropouts =
        new Architecture.Dropouts(
            settings.rate("embd_pdrop", 0.1),
            settings.rate("attn_pdrop", 0.1),
            settings.rate("resid_pdrop", 0.1));
    architecture =
        new Architecture(
            sizes(file), Architecture.Activation.GELU, null, dropouts, settings.json());
    epsilon = (float) file.number("layer_norm_epsilon", 1e-5);
  }

  private static Dimensions sizes(ConfigFile file) {
    int width = file.size(file.spelling("n_embd", "hidden_size"), 768, Settings.MOST_COLUMNS);
    String headsKey = file.spelling("n_head", "num_attention_heads");
    int heads = file.size(headsKey, 12, Settings.MOST_COLUMNS);
    if (width % heads != 0) {
      throw file.refuse(headsKey, "use a number of heads that divides the width, " + width);
    }
    return new Dimensions(
        file.size("vocab_size", 50257, Settings.MOST_ROWS),
        file.size(
            file.spelling("n_positions", "max_position_embeddings"), 1024, Settings.MOST_ROWS),
        file.size(file.spelling("n_layer", "num_hidden_layers"), 12, Settings.MOST_LAYERS),
        heads,
        heads,
        width / heads,
        width,
        file.has("n_inner") ? file.size("n_inner", 0, 4 * Settings.MOST_COLUMNS) : 4 * width);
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
    return true;
  }

  @Override
  public Embedding embedding(Weights weights, Parameter tokens) {
    Parameter positions =
        weights.matrix(NAMES.prefix() + "wpe", architecture.sizes().positions(), width());
    return new Embedding(tokens, positions, -1);
  }

  @Override
  public Norm norm(Weights weights, String name) {
    return Norm.layer(weights.source(), name, width(), epsilon);
  }

  @Override
  public Block.Branch attention(Weights weights, String name) {
    return new Block.Branch(
        norm(weights, name + ".ln_1"),
        linear(weights, name + ".attn.c_attn", width(), 3 * width()),
        linear(residual(weights), name + ".attn.c_proj", width(), width()));
  }

  @Override
  public Block.Branch mlp(Weights weights, String name) {
    int inner = architecture.sizes().innerWidth();
    return new Block.Branch(
        norm(weights, name + ".ln_2"),
        linear(weights, name + ".mlp.c_fc", width(), inner),
        linear(residual(weights), name + ".mlp.c_proj", inner, width()));
  }

  private int width() {
    return architecture.sizes().width();
  }

  /** What is added to the residual stream starts smaller, the more branches there are. */
  private Weights residual(Weights weights) {
    return weights.smallerBy(Math.sqrt(2.0 * architecture.sizes().layers()));
  }

  private static Linear linear(Weights weights, String module, int inputs, int outputs) {
    return Linear.inputsByOutputs(
        weights.matrix(module, inputs, outputs), weights.bias(module, outputs));
  }
}
