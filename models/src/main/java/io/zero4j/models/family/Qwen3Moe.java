package io.zero4j.models.family;

import io.zero4j.graph.Layers;
import io.zero4j.graph.MixtureOfExperts;
import io.zero4j.graph.Value;
import io.zero4j.models.file.ConfigFile;
import java.util.List;

/** Qwen3-MoE: a Qwen3 with a mixture of experts in place of the MLP, in all or some blocks. */
final class Qwen3Moe extends Qwen3 {
  static final String DEFAULTS =
      """
      {"vocab_size": 151936, "max_position_embeddings": 32768, "hidden_size": 2048, "intermediate_size": 6144,
       "num_hidden_layers": 24, "num_key_value_heads": 4}""";

  private final RouterConfig router;
  private final MixtureOfExperts experts;
  private final int sparseStep;
  private final List<Double> denseLayers;

  Qwen3Moe(Settings settings) {
    super(settings);
    ConfigFile file = settings.file;
    router = RouterConfig.read(file, 128, 8, file.flag("norm_topk_prob", false));
    int innerWidth = file.size("moe_intermediate_size", 768, Settings.MOST_COLUMNS);
    experts =
        new MixtureOfExperts(router.choice(), innerWidth, "gate_proj", "up_proj", "down_proj");
    sparseStep =
        file.has("decoder_sparse_step")
            ? file.size("decoder_sparse_step", 1, Settings.MOST_LAYERS)
            : 1;
    denseLayers = file.numbers("mlp_only_layers");
  }

  @Override
  Value feedForward(Layers layer, int index, Value x) {
    return denseLayers.contains((double) index) || (index + 1) % sparseStep != 0
        ? super.feedForward(layer, index, x)
        : experts.apply(layer.in("mlp"), x);
  }

  @Override
  public float balanceCoefficient() {
    return router.balanceCoefficient();
  }
}
