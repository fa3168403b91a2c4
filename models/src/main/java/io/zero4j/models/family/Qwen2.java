package io.zero4j.models.family;

/** Qwen2 and Qwen2.5: a Llama with biases on queries, keys and values. */
final class Qwen2 extends Llama {
  static final String DEFAULTS =
      """
      {"vocab_size": 151936, "max_position_embeddings": 32768, "intermediate_size": 22016}""";

  Qwen2(Settings settings) {
    LlamaConfig.requireFullAttention(settings.file);
    super(LlamaConfig.read(settings, new LlamaConfig.Biases(true, false, false)));
  }
}
