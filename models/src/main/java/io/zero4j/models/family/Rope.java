package io.zero4j.models.family;

import io.zero4j.graph.op.Frequencies;
import io.zero4j.models.file.ConfigFile;
import java.util.List;

/**
 * Reads rotary settings in both spellings: {@code rope_parameters}, or {@code rope_theta} beside
 * {@code rope_scaling}.
 */
final class Rope {
  private static final String PARTIAL = "partial_rotary_factor";

  private Rope() {}

  static Frequencies read(ConfigFile file, int positions) {
    ConfigFile rope = file.section(file.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
    for (ConfigFile place : List.of(file, rope)) {
      if (place.has(PARTIAL) && place.number(PARTIAL, 1) != 1) {
        throw place.refuse(
            PARTIAL,
            "turning only a part of each head is not supported, so use a model in which it is 1");
      }
    }
    double base = base(file, rope);
    String typeKey = rope.has("rope_type") ? "rope_type" : "type";
    return switch (rope.text(typeKey, "default")) {
      case "default" -> Frequencies.linear(base, 1);
      case "linear" -> Frequencies.linear(base, positive(rope, "factor"));
      case "llama3" -> llama3(rope, base, positions);
      default ->
          throw rope.refuse(
              typeKey,
              "the supported rotary scalings are default, linear and llama3, so use such a model");
    };
  }

  /** Versions of Transformers look in different places, so those must not disagree. */
  private static double base(ConfigFile file, ConfigFile rope) {
    String key = "rope_theta";
    List<ConfigFile> places =
        List.of(rope, file.section("rope_parameters"), file).stream()
            .filter(place -> place.has(key))
            .toList();
    double base = places.isEmpty() ? 10_000 : positive(places.getFirst(), key);
    for (ConfigFile place : places) {
      if (positive(place, key) != base) {
        throw place.refuse(key, "the file also gives it as " + base + ". Keep one of them");
      }
    }
    return base;
  }

  private static Frequencies llama3(ConfigFile rope, double base, int positions) {
    double slow = positive(rope, "low_freq_factor");
    double fast = positive(rope, "high_freq_factor");
    if (fast <= slow) {
      throw rope.refuse("high_freq_factor", "use a number above low_freq_factor, " + slow);
    }
    int context = rope.size("original_max_position_embeddings", positions, Settings.MOST_ROWS);
    return Frequencies.llama3(base, positive(rope, "factor"), slow, fast, context);
  }

  private static double positive(ConfigFile file, String key) {
    double value = file.number(key, 0);
    if ((float) value == 0) {
      throw file.refuse(key, "use a number above 0");
    }
    return value;
  }
}
