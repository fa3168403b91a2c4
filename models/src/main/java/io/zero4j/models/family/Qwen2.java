package io.zero4j.models.family;

import java.util.OptionalInt;

/** Qwen2 and Qwen2.5: a Llama with biases on queries, keys and values. */
final class Qwen2 extends Llama {
  private static final LlamaConfig.Defaults DEFAULTS =
      new LlamaConfig.Defaults(151_936, 32_768, 22_016, OptionalInt.empty());

  Qwen2(Settings settings) {
    LlamaConfig.requireFullAttention(settings.file);
    super(LlamaConfig.read(settings, DEFAULTS, new LlamaConfig.Biases(true, false, false)));
  }
}
