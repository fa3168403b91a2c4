package io.zero4j.models.family;

import io.zero4j.models.decoder.Architecture;
import io.zero4j.models.decoder.Block;
import io.zero4j.models.decoder.Decoder;
import io.zero4j.models.decoder.Dimensions;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.StoredWeights;
import io.zero4j.models.layer.Embedding;
import io.zero4j.models.layer.Head;
import io.zero4j.models.layer.Linear;
import io.zero4j.models.layer.Norm;
import io.zero4j.models.layer.ParameterSource;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** GPT-2: learnt positions, layer norms, GELU, and a bias on every product. */
final class Gpt2 implements Family {
  private static final String PREFIX = "transformer.";
  private static final String TOKENS = PREFIX + "wte.weight";
  private static final Pattern MASKS =
      Pattern.compile("transformer\\.h\\.\\d+\\.attn\\.(masked_)?bias");
  private static final List<String> TANH_GELUS =
      List.of("gelu_new", "gelu_pytorch_tanh", "gelu_fast");

  private final Architecture architecture;
  private final float epsilon;
  private final float deviation;
  private final boolean tied;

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
    deviation = settings.deviation();
    tied = file.flag("tie_word_embeddings", true);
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
  public void respell(StoredWeights stored) {
    stored.rename(
        name -> name.startsWith(PREFIX) || name.equals(Settings.HEAD) ? name : PREFIX + name);
    stored.passOver(MASKS);
    if (tied) {
      stored.tie(TOKENS, Settings.HEAD);
    }
  }

  @Override
  public Decoder build(ParameterSource source, long seed) {
    Dimensions sizes = architecture.sizes();
    int width = sizes.width();
    Parameter tokens =
        Head.padded(source.normal(TOKENS, deviation, seed, sizes.vocabulary(), width));
    return new Decoder(
        architecture,
        new Embedding(
            tokens,
            source.normal(PREFIX + "wpe.weight", deviation, seed, sizes.positions(), width),
            -1),
        IntStream.range(0, sizes.layers())
            .mapToObj(index -> block(source, seed, "h." + index))
            .toList(),
        Norm.layer(source, PREFIX + "ln_f", width, epsilon),
        tied
            ? tokens
            : Head.padded(
                source.normal(Settings.HEAD, deviation, seed, sizes.vocabulary(), width)));
  }

  private Block block(ParameterSource source, long seed, String unit) {
    String name = PREFIX + unit;
    int width = architecture.sizes().width();
    int inner = architecture.sizes().innerWidth();
    // What is added to the residual stream starts smaller, the more branches there are.
    float smaller = (float) (deviation / Math.sqrt(2.0 * architecture.sizes().layers()));
    return new Block(
        architecture,
        unit,
        new Block.Branch(
            Norm.layer(source, name + ".ln_1", width, epsilon),
            linear(source, name + ".attn.c_attn", width, 3 * width, deviation, seed),
            linear(source, name + ".attn.c_proj", width, width, smaller, seed)),
        new Block.Branch(
            Norm.layer(source, name + ".ln_2", width, epsilon),
            linear(source, name + ".mlp.c_fc", width, inner, deviation, seed),
            linear(source, name + ".mlp.c_proj", inner, width, smaller, seed)));
  }

  private static Linear linear(
      ParameterSource source, String name, int inputs, int outputs, float deviation, long seed) {
    return Linear.inputsByOutputs(
        source.normal(name + ".weight", deviation, seed, inputs, outputs),
        source.make(name + ".bias", Initializer.constant(0), outputs));
  }
}
