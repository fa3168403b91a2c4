package io.zero4j.models.family;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import java.util.OptionalInt;

/** Qwen3: a Llama with an RMS norm on each head's queries and keys. */
final class Qwen3 extends Llama {
  private static final LlamaConfig.Defaults DEFAULTS =
      new LlamaConfig.Defaults(151_936, 32_768, 22_016, OptionalInt.of(128));

  Qwen3(Settings settings) {
    LlamaConfig.requireFullAttention(settings.file);
    boolean bias = settings.file.flag("attention_bias", false);
    super(LlamaConfig.read(settings, DEFAULTS, new LlamaConfig.Biases(bias, bias, false)));
  }

  @Override
  Value heads(Layers attn, String letter, Value x, int count) {
    Value heads = super.heads(attn, letter, x, count);
    return letter.equals("v") ? heads : norm(attn, letter + "_norm", heads);
  }
}
