package io.zero4j.models.family;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Embedding;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.sharding.Parameter;
import java.util.OptionalInt;
import java.util.regex.Pattern;

/**
 * Llama: rotary positions, RMS norms, grouped queries and SwiGLU. Many families differ in a part of
 * it.
 */
class Llama implements Architecture {
  private static final Names NAMES =
      new Names(
          "model",
          "embed_tokens",
          "max_position_embeddings",
          Pattern.compile(".*\\.rotary_emb\\.inv_freq"));

  final LlamaConfig config;

  Llama(Settings settings) {
    this(
        LlamaConfig.read(
            settings,
            new LlamaConfig.Defaults(32_000, 2048, 11_008, OptionalInt.empty()),
            biases(settings.file)));
  }

  Llama(LlamaConfig config) {
    this.config = config;
  }

  private static LlamaConfig.Biases biases(ConfigFile file) {
    boolean attention = file.flag("attention_bias", false);
    return new LlamaConfig.Biases(attention, attention, file.flag("mlp_bias", false));
  }

  @Override
  public Names names() {
    return NAMES;
  }

  @Override
  public Outline outline() {
    return config.outline();
  }

  @Override
  public Value hiddenStates(Layers body, Value ids, Parameter tokens) {
    Value x = body.apply("embedding", new Embedding(tokens, null, config.paddingId()), ids);
    for (int i = 0; i < config.layers(); i++) {
      x = block(body.block("layers." + i), x);
    }
    return norm(body, "norm", x);
  }

  Value block(Layers layer, Value input) {
    Value x = input.plus(attention(layer.in("self_attn"), norm(layer, "input_layernorm", input)));
    return x.plus(mlp(layer.in("mlp"), norm(layer, "post_attention_layernorm", x)));
  }

  Value attention(Layers attn, Value x) {
    Value queries = attn.rotary(heads(attn, "q", x, config.heads()), config.rotary());
    Value keys = attn.rotary(heads(attn, "k", x, config.keyHeads()), config.rotary());
    Value values = heads(attn, "v", x, config.keyHeads());
    Value attended = attn.causalAttention(queries, keys, values, config.attentionDropout());
    return attn.linear("o_proj", attended, outline().width(), config.biases().output());
  }

  /** The queries, keys or values, as [length, heads, head size]. */
  Value heads(Layers attn, String letter, Value x, int count) {
    return attn.linear(letter + "_proj", x, count * config.headSize(), config.biases().qkv())
        .reshape(-1, count, config.headSize());
  }

  Value mlp(Layers mlp, Value x) {
    boolean bias = config.biases().mlp();
    Value gate = mlp.linear("gate_proj", x, config.innerWidth(), bias);
    Value up = mlp.linear("up_proj", x, config.innerWidth(), bias);
    return mlp.linear("down_proj", gate.swiglu(up), outline().width(), bias);
  }

  Value norm(Layers layers, String name, Value x) {
    return layers.rmsNorm(name, x, config.epsilon());
  }
}
