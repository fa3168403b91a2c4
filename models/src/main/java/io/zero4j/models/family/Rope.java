package io.zero4j.models.family;

import io.zero4j.graph.node.RotaryEmbedding;
import io.zero4j.graph.op.Frequencies;
import io.zero4j.models.file.ConfigFile;
import java.util.List;
import java.util.Map;

/**
 * Rotary settings, read in both spellings: {@code rope_parameters}, or {@code rope_theta} beside
 * {@code rope_scaling}.
 */
final class Rope {
  private static final String PARTIAL = "partial_rotary_factor";
  private static final String BASE = "rope_theta";
  private static final String CONTEXT = "original_max_position_embeddings";

  private Rope() {}

  static RotaryEmbedding.Speeds ofWholeHeads(ConfigFile file, int headSize, int positions) {
    for (ConfigFile place : List.of(file, scaling(file))) {
      if (place.has(PARTIAL) && place.number(PARTIAL, 1) != 1) {
        throw place.refuse(
            PARTIAL,
            "rotating only a part of each head is not supported in this family, so use a model in which it is 1");
      }
    }
    return of(scaling(file), base(file), headSize, positions, positions);
  }

  /** A Phi also gives its first context beside the rotary settings. */
  static RotaryEmbedding.Speeds ofPartOfHeads(ConfigFile file, int headSize, int positions) {
    ConfigFile scaling = scaling(file);
    int width = (int) (headSize * agreed(1, Map.entry(scaling, PARTIAL), Map.entry(file, PARTIAL)));
    if (width < 2 || width > headSize || width % 2 != 0) {
      throw (scaling.has(PARTIAL) ? scaling : file)
          .refuse(PARTIAL, "use a share that gives an even part of a head of " + headSize);
    }
    int context = file.size(CONTEXT, positions, Settings.MOST_ROWS);
    agreed(context, Map.entry(scaling, CONTEXT), Map.entry(file, CONTEXT));
    return of(scaling, base(file), width, positions, context);
  }

  private static ConfigFile scaling(ConfigFile file) {
    return file.section(file.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  }

  private static double base(ConfigFile file) {
    return agreed(
        file.number("default_theta", 10_000),
        Map.entry(scaling(file), BASE),
        Map.entry(file.section("rope_parameters"), BASE),
        Map.entry(file, BASE));
  }

  /** Versions of Transformers look for a number in different places, so those must not disagree. */
  @SafeVarargs
  static double agreed(double fallback, Map.Entry<ConfigFile, String>... places) {
    double found = Double.NaN;
    for (Map.Entry<ConfigFile, String> place : places) {
      if (place.getKey().has(place.getValue())) {
        double here = positive(place.getKey(), place.getValue(), 0);
        if (!Double.isNaN(found) && here != found) {
          throw place
              .getKey()
              .refuse(
                  place.getValue(), "the file also gives it as " + found + ". Keep one of them");
        }
        found = here;
      }
    }
    return Double.isNaN(found) ? fallback : found;
  }

  /**
   * Rotates {@code width} elements of a head as {@code scaling} says, whose first context is {@code
   * usual} unless it gives one.
   */
  static RotaryEmbedding.Speeds of(
      ConfigFile scaling, double base, int width, int positions, int usual) {
    String typeKey = scaling.has("rope_type") ? "rope_type" : "type";
    String type = scaling.text(typeKey, "default");
    boolean stretches = !type.equals("default") && !type.equals("linear");
    int context =
        stretches && scaling.has(CONTEXT) ? scaling.size(CONTEXT, 0, Settings.MOST_ROWS) : usual;
    RopeScaling read =
        new RopeScaling(scaling, base, width / 2, context, (double) positions / context);
    Frequencies shorter =
        switch (type) {
          case "default" -> Frequencies.of(base, width / 2);
          case "linear" -> read.linear();
          case "llama3" -> read.llama3();
          case "yarn" -> read.yarn();
          case "longrope" -> read.longRope("short_factor");
          default ->
              throw scaling.refuse(
                  typeKey,
                  "the supported rotary scalings are default, linear, llama3, yarn and longrope, so use such a model");
        };
    return type.equals("longrope")
        ? new RotaryEmbedding.Speeds(shorter, read.longRope("long_factor"), context)
        : new RotaryEmbedding.Speeds(shorter);
  }

  /** A number above 0; a {@code fallback} of 0 makes it required. */
  static double positive(ConfigFile file, String key, double fallback) {
    double value = file.has(key) ? file.number(key, 0) : fallback;
    if ((float) value == 0) {
      throw file.refuse(key, "use a number above 0");
    }
    return value;
  }
}
