package io.zero4j.models.family;

import io.zero4j.models.decoder.Block;
import io.zero4j.models.decoder.Decoder;
import io.zero4j.models.decoder.Dimensions;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.StoredWeights;
import io.zero4j.models.layer.Head;
import io.zero4j.models.layer.ParameterSource;
import io.zero4j.sharding.Parameter;
import java.util.Locale;
import java.util.OptionalDouble;
import java.util.stream.IntStream;

/** A {@code config.json} that has been understood, with the defaults of Transformers. */
public final class Family {
  private static final String HEAD = "lm_head";
  private static final String WEIGHT = ".weight";

  private final Design design;
  private final Design.Names names;
  private final float deviation;
  private final boolean tied;

  private Family(ConfigFile file, Design design) {
    this.design = design;
    names = design.names();
    deviation = (float) file.number("initializer_range", 0.02);
    tied = file.flag("tie_word_embeddings", design.tiedByDefault());
  }

  /**
   * Reads a config.
   *
   * @param dropout replaces every dropout rate in it
   * @throws BadInputException if it cannot be trained as Transformers would
   */
  public static Family of(ConfigFile file, OptionalDouble dropout) {
    String named = file.texts("architectures").stream().findFirst().orElse("");
    String implied = named.replaceFirst("(LMHeadModel|ForCausalLM)$", "").toLowerCase(Locale.ROOT);
    Design design =
        switch (file.text("model_type", implied)) {
          case "gpt2" -> new Gpt2(new Settings(file, "GPT2", "LMHeadModel", dropout));
          case "llama" -> Llama.llama(new Settings(file, "Llama", "ForCausalLM", dropout));
          case "qwen2" -> Llama.qwen2(new Settings(file, "Qwen2", "ForCausalLM", dropout));
          default ->
              throw file.refuse(
                  "model_type",
                  "the supported architectures are gpt2, llama and qwen2, so use such a model");
        };
    return new Family(file, design);
  }

  /**
   * Brings stored tensors to the names that {@link #build} asks for, and drops those that are no
   * weights.
   */
  public void respell(StoredWeights stored) {
    String prefix = names.prefix();
    stored.rename(
        name -> name.startsWith(prefix) || name.equals(HEAD + WEIGHT) ? name : prefix + name);
    stored.passOver(names.buffers());
    if (tied) {
      stored.tie(prefix + names.tokens() + WEIGHT, HEAD + WEIGHT);
    }
  }

  /** Makes the model. Fresh weights are distributed as Transformers makes them. */
  public Decoder build(ParameterSource source, long seed) {
    Weights weights = new Weights(source, seed, deviation);
    Parameter tokens = table(weights, names.prefix() + names.tokens());
    return new Decoder(
        design.architecture(),
        design.embedding(weights, tokens),
        IntStream.range(0, design.architecture().sizes().layers())
            .mapToObj(index -> block(weights, names.blocks() + "." + index))
            .toList(),
        design.norm(weights, names.prefix() + names.lastNorm()),
        tied ? tokens : table(weights, HEAD));
  }

  /** A row for each token id. */
  private Parameter table(Weights weights, String module) {
    Dimensions sizes = design.architecture().sizes();
    return Head.padded(weights.matrix(module, sizes.vocabulary(), sizes.width()));
  }

  private Block block(Weights weights, String unit) {
    String name = names.prefix() + unit;
    return new Block(
        design.architecture(), unit, design.attention(weights, name), design.mlp(weights, name));
  }
}
