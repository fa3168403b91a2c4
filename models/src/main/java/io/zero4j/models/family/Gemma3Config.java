package io.zero4j.models.family;

import io.zero4j.graph.node.RotaryEmbedding;
import io.zero4j.models.file.ConfigFile;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * The {@code config.json} of Gemma 3's text model.
 *
 * @param slides for each layer, whether it has the window and the local rotary settings
 * @param scale of attention's scores
 */
record Gemma3Config(
    LlamaConfig llama,
    List<Boolean> slides,
    int window,
    RotaryEmbedding.Speeds localRope,
    float scale) {
  private static final String SLIDING = "sliding_attention";
  private static final String FULL = "full_attention";

  static Gemma3Config read(Settings settings) {
    ConfigFile file = settings.file;
    if (!file.text("hidden_activation", "gelu_pytorch_tanh").equals("gelu_pytorch_tanh")) {
      throw file.refuse(
          "hidden_activation", "only gelu_pytorch_tanh is supported, so use such a model");
    }
    file.require("use_bidirectional_attention", false);
    for (String key : List.of("attn_logit_softcapping", "final_logit_softcapping")) {
      file.forbid(key, "capping is not supported, so use a model in which it is null");
    }
    boolean bias = file.flag("attention_bias", false);
    ConfigFile byLayer = file.section("rope_parameters");
    LlamaConfig llama =
        LlamaConfig.read(
            settings,
            new LlamaConfig.Biases(bias, bias, false),
            (_, headSize, positions) ->
                Rope.of(
                    file.has("rope_scaling") ? file.section("rope_scaling") : byLayer.section(FULL),
                    Rope.agreed(
                        1e6,
                        Map.entry(byLayer.section(FULL), "rope_theta"),
                        Map.entry(file, "rope_theta")),
                    headSize,
                    positions,
                    positions));
    int positions = llama.outline().positions();
    double localBase =
        Rope.agreed(
            1e4,
            Map.entry(byLayer.section(SLIDING), "rope_theta"),
            Map.entry(file, "rope_local_base_freq"));
    return new Gemma3Config(
        llama,
        slides(file, llama.layers()),
        llama.windowed(file).window(),
        Rope.of(byLayer.section(SLIDING), localBase, llama.headSize(), positions, positions),
        (float) (1 / Math.sqrt(Rope.positive(file, "query_pre_attn_scalar", 256))));
  }

  private static List<Boolean> slides(ConfigFile file, int layers) {
    List<String> types = file.texts("layer_types");
    if (!file.has("layer_types")) {
      int period =
          file.has("sliding_window_pattern")
              ? file.size("sliding_window_pattern", 0, Settings.MOST_LAYERS)
              : 6;
      return IntStream.rangeClosed(1, layers).mapToObj(number -> number % period != 0).toList();
    }
    if (types.size() != layers || !Set.of(SLIDING, FULL).containsAll(types)) {
      throw file.refuse(
          "layer_types",
          "give %s or %s for each of the %d layers".formatted(SLIDING, FULL, layers));
    }
    return types.stream().map(SLIDING::equals).toList();
  }
}
