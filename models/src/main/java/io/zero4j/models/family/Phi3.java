package io.zero4j.models.family;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Attention;
import java.util.List;

/**
 * Phi-3 and Phi-4: a Llama whose projections are stored fused, and which may rotate part of each
 * head.
 */
final class Phi3 extends Llama {
  static final String DEFAULTS =
      """
      {"vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "max_position_embeddings": 4096,
       "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "pad_token_id": 32000}""";

  private final Attention.Scores scores;
  private final float residualDropout;

  Phi3(Settings settings) {
    LlamaConfig.requireSilu(settings.file);
    super(LlamaConfig.read(settings, LlamaConfig.Biases.NONE, Rope::ofPartOfHeads));
    scores = config.windowed(settings.file);
    residualDropout = settings.rate("resid_pdrop", 0);
  }

  @Override
  Value attention(Layers attn, int index, Value x) {
    return attn.dropout(super.attention(attn, index, x), residualDropout);
  }

  @Override
  List<Value> queriesKeysValues(Layers attn, Value x) {
    int heads = config.heads();
    int keyHeads = config.keyHeads();
    int all = heads + 2 * keyHeads;
    Value qkv =
        attn.linear("qkv_proj", x, all * config.headSize(), false)
            .reshape(-1, all, config.headSize());
    return List.of(
        qkv.slice(1, 0, heads),
        qkv.slice(1, heads, keyHeads),
        qkv.slice(1, heads + keyHeads, keyHeads));
  }

  @Override
  Attention.Scores scores(int index) {
    return scores;
  }

  @Override
  Value mlp(Layers mlp, Value x) {
    int inner = config.innerWidth();
    Value both = mlp.linear("gate_up_proj", x, 2 * inner, false);
    Value gated = both.slice(-1, 0, inner).swiglu(both.slice(-1, inner, inner));
    return mlp.dropout(mlp.linear("down_proj", gated, outline().width(), false), residualDropout);
  }
}
