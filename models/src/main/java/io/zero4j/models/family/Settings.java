package io.zero4j.models.family;

import io.zero4j.models.file.ConfigFile;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;
import java.util.Set;
import java.util.TreeMap;

/** What all families read alike from a config, and what they change in it for the export. */
final class Settings {
  static final int MOST_LAYERS = 10_000;
  static final int MOST_COLUMNS = 1 << 20;
  static final int MOST_ROWS = 1 << 24;

  final ConfigFile file;
  private final OptionalDouble dropout;
  private final Map<String, Object> changes = new TreeMap<>();

  Settings(ConfigFile file, Family.Known family, OptionalDouble dropout) {
    String stem = family.stem();
    String ending = family.ending();
    file.assume(family.defaults());
    this.file = file;
    this.dropout = dropout;
    if (!Set.of(stem + ending, stem + "Model")
        .containsAll(
            file.texts("architectures").stream()
                .map(name -> name.replace("LLaMA", "Llama"))
                .toList())) {
      throw file.refuse(
          "architectures", "only the language model is supported, so use a " + stem + ending);
    }
    file.require("is_causal", true);
    file.require("add_cross_attention", false);
    file.forbid("pruned_heads", "pruning is not supported, so use a model with all its heads");
    forbidQuantization(file);
    if (family.type().equals("phi3") && file.has("auto_map")) {
      // Phi-3 was published with the code that Transformers now has, and the export holds no code.
      changes.put("auto_map", Map.of());
    } else {
      file.forbid(
          "auto_map",
          "models with code of their own are not supported. Remove the key if this is a plain "
              + stem);
    }
    changes.put("model_type", family.type());
    changes.put("architectures", List.of(stem + ending));
  }

  static void forbidQuantization(ConfigFile file) {
    file.forbid(
        "quantization_config", "quantized weights are not supported, so use the original model");
  }

  /** Reads the rest of an outline, given the family's defaults for the vocabulary and the head. */
  Architecture.Outline outline(int vocabulary, int positions, int width, boolean tied) {
    return new Architecture.Outline(
        file.size("vocab_size", vocabulary, MOST_ROWS),
        positions,
        width,
        file.flag("tie_word_embeddings", tied),
        (float) file.number("initializer_range", 0.02));
  }

  /** A dropout rate, which the job may have replaced. */
  float rate(String key, double fallback) {
    double rate = dropout.orElse(file.number(key, fallback));
    if ((float) rate >= 1) {
      throw file.refuse(key, "use a dropout rate below 1");
    }
    changes.put(key, rate);
    return (float) rate;
  }

  /** Spells a setting out in the export. */
  void state(String key, int value) {
    changes.put(key, value);
  }

  /** The text to export, once all rates have been read. */
  String json() {
    return file.with(changes);
  }
}
