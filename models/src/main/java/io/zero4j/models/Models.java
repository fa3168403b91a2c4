package io.zero4j.models;

import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.StoredWeights;
import io.zero4j.models.gpt2.Gpt2;
import io.zero4j.models.gpt2.Gpt2Config;
import io.zero4j.runtime.BadInputException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * Makes models. Whatever cannot be trained as Transformers would is refused with a {@link
 * BadInputException}. That includes dropout, unless {@code withoutDropout} says to train without
 * the config's.
 */
public final class Models {
  private static final Map<String, String> PRESETS =
      Map.of(
          "gpt2-124m", gpt2(12, 12, 768),
          "gpt2-774m", gpt2(36, 20, 1280),
          "gpt2-1.5b", gpt2(48, 25, 1600),
          "gpt2-6.7b", gpt2(32, 32, 4096));

  private Models() {}

  /** The names that {@link #fromPreset} knows. */
  public static List<String> presets() {
    return PRESETS.keySet().stream().sorted().toList();
  }

  /** A well-known size, with fresh weights and no dropout. */
  public static LanguageModel fromPreset(String name, long seed) {
    String json = PRESETS.get(name);
    if (json == null) {
      throw new BadInputException(
          "model.preset \"" + name + "\" is not known: use one of " + String.join(", ", presets()));
    }
    return fromConfig(json, name, seed, true);
  }

  /**
   * The model that the text of a {@code config.json} describes, with fresh weights.
   *
   * @param source what messages call the text
   */
  public static LanguageModel fromConfig(
      String json, String source, long seed, boolean withoutDropout) {
    return Gpt2.fresh(config(ConfigFile.parse(json, source), withoutDropout), seed);
  }

  /** The model that a {@code config.json} describes, with fresh weights. */
  public static LanguageModel fromConfig(Path file, long seed, boolean withoutDropout) {
    return Gpt2.fresh(config(ConfigFile.read(file), withoutDropout), seed);
  }

  /**
   * The model of a Hugging Face folder. Only headers are read here; each rank later reads the
   * ranges that it holds.
   */
  public static LanguageModel fromFolder(Path folder, boolean withoutDropout) {
    if (!Files.isRegularFile(folder.resolve(ConfigFile.NAME))) {
      throw new BadInputException(
          folder
              + " is not a folder with a "
              + ConfigFile.NAME
              + ": point model.path at a Hugging Face folder on this machine");
    }
    Gpt2Config config = config(ConfigFile.read(folder.resolve(ConfigFile.NAME)), withoutDropout);
    return Gpt2.load(config, StoredWeights.open(folder));
  }

  private static Gpt2Config config(ConfigFile file, boolean withoutDropout) {
    boolean namesGpt2 = file.texts("architectures").contains("GPT2LMHeadModel");
    if (!file.text("model_type", namesGpt2 ? "gpt2" : "").equals("gpt2")) {
      throw file.refuse(
          "model_type", "the supported architecture is \"gpt2\", so use such a model");
    }
    return Gpt2Config.read(file, withoutDropout);
  }

  private static String gpt2(int layers, int heads, int width) {
    return String.format(
        Locale.ROOT,
        """
        {"model_type": "gpt2", "vocab_size": 50257, "n_positions": 1024,
         "n_layer": %d, "n_head": %d, "n_embd": %d}
        """,
        layers,
        heads,
        width);
  }
}
