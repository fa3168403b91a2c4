package io.zero4j.models.family;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Attention;
import io.zero4j.graph.node.RotaryEmbedding;
import io.zero4j.sharding.Parameter;
import java.util.List;

/**
 * Gemma 3's text model: norms on both sides of each branch and on queries and keys, all stored
 * around zero; GeGLU; and layers with a sliding window between those that see everything.
 */
final class Gemma3 extends Llama {
  static final String DEFAULTS =
      """
      {"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
       "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072,
       "sliding_window": 4096, "pad_token_id": 0, "tie_word_embeddings": true}""";

  private final Gemma3Config gemma;

  Gemma3(Settings settings) {
    Gemma3Config read = Gemma3Config.read(settings);
    super(read.llama());
    gemma = read;
  }

  @Override
  Value embedding(Layers body, Value ids, Parameter tokens) {
    return super.embedding(body, ids, tokens).times(Math.sqrt(outline().width()));
  }

  @Override
  Value block(Layers layer, int index, Value input) {
    Value attended = attention(layer.in("self_attn"), index, norm(layer, "input_layernorm", input));
    Value x = input.plus(norm(layer, "post_attention_layernorm", attended));
    Value mixed = mlp(layer.in("mlp"), norm(layer, "pre_feedforward_layernorm", x));
    return x.plus(norm(layer, "post_feedforward_layernorm", mixed));
  }

  @Override
  List<Value> queriesKeysValues(Layers attn, Value x) {
    List<Value> qkv = super.queriesKeysValues(attn, x);
    return List.of(norm(attn, "q_norm", qkv.get(0)), norm(attn, "k_norm", qkv.get(1)), qkv.get(2));
  }

  @Override
  RotaryEmbedding.Speeds rope(int index) {
    return gemma.slides().get(index) ? gemma.localRope() : config.rope();
  }

  @Override
  Attention.Scores scores(int index) {
    return new Attention.Scores(
        true, gemma.slides().get(index) ? gemma.window() : Integer.MAX_VALUE, gemma.scale());
  }

  @Override
  Value gated(Value gate, Value up) {
    return gate.geglu(up);
  }

  @Override
  Value norm(Layers layers, String name, Value x) {
    return layers.rmsNorm(name, x, config.epsilon(), 1);
  }
}
