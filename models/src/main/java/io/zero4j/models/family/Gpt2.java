package io.zero4j.models.family;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import io.zero4j.sharding.Parameter;
import java.util.regex.Pattern;

/** GPT-2: learnt positions, layer norms, GELU, and a bias on every linear layer. */
record Gpt2(Gpt2Config config) implements Architecture {
  private static final Names NAMES =
      new Names(
          "transformer",
          "wte",
          "n_positions",
          Pattern.compile("transformer\\.h\\.\\d+\\.attn\\.(masked_)?bias"));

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
    Parameter positions = body.matrix("wpe", outline().positions(), outline().width());
    Value x = body.dropout(body.embedding(ids, tokens, positions), config.embeddingDropout());
    for (int i = 0; i < config.layers(); i++) {
      x = block(body.block("h." + i), x);
    }
    return body.layerNorm("ln_f", x, config.epsilon());
  }

  private Value block(Layers h, Value input) {
    Value x = input.plus(attention(h.in("attn"), h.layerNorm("ln_1", input, config.epsilon())));
    return x.plus(mlp(h.in("mlp"), h.layerNorm("ln_2", x, config.epsilon())));
  }

  private Value attention(Layers attn, Value x) {
    int heads = config.heads();
    Value qkv =
        attn.transposedLinear("c_attn", x, 3 * outline().width())
            .reshape(-1, 3 * heads, outline().width() / heads);
    Value queries = qkv.slice(1, 0, heads);
    Value keys = qkv.slice(1, heads, heads);
    Value values = qkv.slice(1, 2 * heads, heads);
    return project(attn, attn.causalAttention(queries, keys, values, config.attentionDropout()));
  }

  private Value mlp(Layers mlp, Value x) {
    return project(mlp, mlp.transposedLinear("c_fc", x, config.innerWidth()).gelu());
  }

  /** What is added to the residual stream starts smaller, the more branches there are. */
  private Value project(Layers branch, Value x) {
    Layers smaller = branch.withDeviation(outline().deviation() / Math.sqrt(2.0 * config.layers()));
    return branch.dropout(
        smaller.transposedLinear("c_proj", x, outline().width()), config.residualDropout());
  }
}
