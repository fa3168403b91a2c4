package io.zero4j.models.family;

import io.zero4j.graph.Layers;
import io.zero4j.graph.MixtureOfExperts;
import io.zero4j.graph.Value;

/** Mixtral: a Mistral with a mixture of experts in place of each MLP. */
final class Mixtral extends Mistral {
  static final String DEFAULTS =
      """
      {"max_position_embeddings": 131072, "intermediate_size": 14336, "num_key_value_heads": 8,
       "rms_norm_eps": 1e-5, "default_theta": 1000000.0}""";

  private final RouterConfig router;
  private final MixtureOfExperts experts;

  Mixtral(Settings settings) {
    super(settings);
    if (settings.file.number("router_jitter_noise", 0) != 0) {
      throw settings.file.refuse(
          "router_jitter_noise", "noise on the router's input is not supported, so set it to 0");
    }
    router = RouterConfig.read(settings.file, 8, 2, true);
    experts = new MixtureOfExperts(router.choice(), config.innerWidth(), "w1", "w3", "w2");
  }

  @Override
  Value feedForward(Layers layer, int index, Value x) {
    return experts.apply(layer.in("block_sparse_moe"), x);
  }

  @Override
  public float balanceCoefficient() {
    return router.balanceCoefficient();
  }
}
