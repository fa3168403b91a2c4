package io.zero4j.models.family;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Attention;
import io.zero4j.graph.node.Embedding;
import io.zero4j.graph.node.RotaryEmbedding;
import io.zero4j.sharding.Parameter;
import java.util.List;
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
    boolean bias = settings.file.flag("attention_bias", false);
    this(
        LlamaConfig.read(
            settings, new LlamaConfig.Biases(bias, bias, settings.file.flag("mlp_bias", false))));
  }

  Llama(LlamaConfig config) {
    this.config = config;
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
    Value x = embedding(body, ids, tokens);
    for (int i = 0; i < config.layers(); i++) {
      x = block(body.block("layers." + i), i, x);
    }
    return norm(body, "norm", x);
  }

  Value embedding(Layers body, Value ids, Parameter tokens) {
    return body.apply("embedding", new Embedding(tokens, null, config.paddingId()), ids);
  }

  Value block(Layers layer, int index, Value input) {
    Value x =
        input.plus(attention(layer.in("self_attn"), index, norm(layer, "input_layernorm", input)));
    return x.plus(feedForward(layer, index, norm(layer, "post_attention_layernorm", x)));
  }

  Value feedForward(Layers layer, int index, Value x) {
    return mlp(layer.in("mlp"), x);
  }

  Value attention(Layers attn, int index, Value x) {
    List<Value> qkv = queriesKeysValues(attn, x);
    RotaryEmbedding.Speeds rotary = rope(index);
    List<Value> rotated =
        List.of(attn.rotary(qkv.get(0), rotary), attn.rotary(qkv.get(1), rotary), qkv.get(2));
    Value attended = attn.attention(rotated, scores(index), config.attentionDropout());
    return attn.linear("o_proj", attended, outline().width(), config.biases().output());
  }

  /** Each as [length, heads, head size]. */
  List<Value> queriesKeysValues(Layers attn, Value x) {
    return List.of(
        heads(attn, "q_proj", x, config.heads()),
        heads(attn, "k_proj", x, config.keyHeads()),
        heads(attn, "v_proj", x, config.keyHeads()));
  }

  private Value heads(Layers attn, String name, Value x, int count) {
    return attn.linear(name, x, count * config.headSize(), config.biases().qkv())
        .reshape(-1, count, config.headSize());
  }

  RotaryEmbedding.Speeds rope(int index) {
    return config.rope();
  }

  Attention.Scores scores(int index) {
    return Attention.Scores.plain(true, config.headSize());
  }

  Value mlp(Layers mlp, Value x) {
    boolean bias = config.biases().mlp();
    Value gate = mlp.linear("gate_proj", x, config.innerWidth(), bias);
    Value up = mlp.linear("up_proj", x, config.innerWidth(), bias);
    return mlp.linear("down_proj", gated(gate, up), outline().width(), bias);
  }

  Value gated(Value gate, Value up) {
    return gate.swiglu(up);
  }

  Value norm(Layers layers, String name, Value x) {
    return layers.rmsNorm(name, x, config.epsilon());
  }
}
