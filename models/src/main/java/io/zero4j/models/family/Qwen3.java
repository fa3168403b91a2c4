package io.zero4j.models.family;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import java.util.List;

/** Qwen3: a Llama with an RMS norm on each head's queries and keys. */
class Qwen3 extends Llama {
  static final String DEFAULTS =
      """
      {"vocab_size": 151936, "max_position_embeddings": 32768, "intermediate_size": 22016, "head_dim": 128}""";

  Qwen3(Settings settings) {
    LlamaConfig.requireFullAttention(settings.file);
    boolean bias = settings.file.flag("attention_bias", false);
    super(LlamaConfig.read(settings, new LlamaConfig.Biases(bias, bias, false)));
  }

  @Override
  List<Value> queriesKeysValues(Layers attn, Value x) {
    List<Value> qkv = super.queriesKeysValues(attn, x);
    return List.of(norm(attn, "q_norm", qkv.get(0)), norm(attn, "k_norm", qkv.get(1)), qkv.get(2));
  }
}
