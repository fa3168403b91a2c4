package io.zero4j.models.family;

import io.zero4j.graph.node.Attention;

/** Mistral: a Llama whose attention may have a sliding window. */
class Mistral extends Llama {
  static final String DEFAULTS =
      """
      {"max_position_embeddings": 131072, "intermediate_size": 14336, "num_key_value_heads": 8, "sliding_window": 4096}""";

  private final Attention.Scores scores;

  Mistral(Settings settings) {
    super(LlamaConfig.read(settings, LlamaConfig.Biases.NONE));
    settings.file.forbid(
        "layer_types",
        "windows that differ between layers are not supported for a Mistral, so use a model without them");
    scores = config.windowed(settings.file);
  }

  @Override
  Attention.Scores scores(int index) {
    return scores;
  }
}
