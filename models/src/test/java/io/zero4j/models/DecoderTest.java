package io.zero4j.models;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Parameter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalDouble;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

class DecoderTest {
  static final String LLAMA =
      """
      {"model_type": "llama", "vocab_size": 13, "max_position_embeddings": 9, "num_hidden_layers": 3,
       "num_attention_heads": 4, "num_key_value_heads": 2, "hidden_size": 16, "intermediate_size": 20,
       "initializer_range": 0.3}
      """;

  private static final String DROPOUT =
      "{\"attn_pdrop\": 0.3, \"embd_pdrop\": 0.2, \"resid_pdrop\": 0.25}";
  private static final int LENGTH = 7;
  private static final int BATCH = 3;

  private final Random random = new Random(1);
  private final int[] inputs = random.ints(BATCH * LENGTH, 0, 13).toArray();
  private final int[] targets = random.ints(BATCH * LENGTH, 0, 13).toArray();

  static LanguageModel model(String config, String changes, ModelOptions options) {
    try {
      ObjectMapper json = new ObjectMapper();
      ObjectNode merged =
          ((ObjectNode) json.readTree(config)).setAll((ObjectNode) json.readTree(changes));
      return Models.fromConfig(merged.toString(), "my.json", options);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static List<Arguments> variants() {
    return List.of(
        Arguments.of(Gpt2Test.config(true), "{}"),
        Arguments.of(Gpt2Test.config(false), DROPOUT),
        Arguments.of(LLAMA, "{}"),
        Arguments.of(
            LLAMA,
            "{\"model_type\": \"qwen3_moe\", \"num_experts\": 3, \"num_experts_per_tok\": 2, \"moe_intermediate_size\": 8, \"mlp_only_layers\": [0]}"),
        Arguments.of(
            LLAMA,
            "{\"model_type\": \"gemma3_text\", \"head_dim\": 4, \"sliding_window\": 3, \"sliding_window_pattern\": 2, \"pad_token_id\": null}"),
        Arguments.of(LLAMA, "{\"model_type\": \"qwen3\", \"head_dim\": 8}"),
        Arguments.of(
            LLAMA,
            "{\"model_type\": \"qwen2\", \"tie_word_embeddings\": true, \"attention_dropout\": 0.2}"),
        Arguments.of(
            LLAMA,
            "{\"attention_bias\": true, \"mlp_bias\": true, \"head_dim\": 6, \"intermediate_size\": 17}"));
  }

  private static ModelOptions freezing(String... patterns) {
    return new ModelOptions(
        1,
        OptionalDouble.empty(),
        new NamePatterns("model.freeze", List.of(patterns)),
        NamePatterns.NONE);
  }

  private static PlainRun runOf(LanguageModel model) {
    return new PlainRun(model, DataType.FP32, BATCH, LENGTH, false);
  }

  @ParameterizedTest
  @MethodSource("variants")
  void everyGradientIsTheSlopeOfTheLoss(String config, String changes) {
    LanguageModel model = model(config, changes, ModelOptions.of(1));
    targets[4] = -1;
    try (PlainRun exact = runOf(model);
        PlainRun probe = runOf(model)) {
      exact.run(inputs, targets);
      assertThat(exact.countedLosses()).isEqualTo(BATCH * LENGTH - 1);
      exact.assertGradientsAreSlopes(
          model.parameters(), probe, () -> probe.run(inputs, targets), 2e-5);
    }
  }

  @ParameterizedTest
  @MethodSource("variants")
  void recomputationChangesNoBit(String config, String changes) {
    LanguageModel model = model(config, changes, ModelOptions.of(1));
    for (DataType type : List.of(DataType.FP32, DataType.BF16, DataType.FP16)) {
      try (PlainRun keeping = new PlainRun(model, type, BATCH, LENGTH, false);
          PlainRun redoing = new PlainRun(model, type, BATCH, LENGTH, true)) {
        assertThat(redoing.run(inputs, targets)).isFinite().isEqualTo(keeping.run(inputs, targets));
        for (Parameter parameter : model.parameters()) {
          assertThat(redoing.gradientOf(parameter))
              .doesNotContain(Float.NaN)
              .isEqualTo(keeping.gradientOf(parameter));
        }
      }
    }
  }

  @ParameterizedTest
  @CsvSource({
    "llama, k_proj up_proj.bias input_layernorm, true",
    "llama, * !q_proj !v_proj, false",
    "llama, embed_tokens layers.{0..1}, false",
    "llama, embed_tokens layers.0, true",
    "llama, * !lm_head, true",
    "gpt2, wte h.0 ln_*, false",
    "gpt2, * !bias, true"
  })
  void freezingLeavesTheOtherGradientsOfTwoMicroBatches(
      String family, String patterns, boolean recompute) {
    String config = family.equals("gpt2") ? Gpt2Test.config(true) : LLAMA;
    String changes =
        family.equals("gpt2") ? DROPOUT : "{\"attention_bias\": true, \"mlp_bias\": true}";
    LanguageModel whole = model(config, changes, ModelOptions.of(1));
    LanguageModel partly = model(config, changes, freezing(patterns.split(" ", -1)));
    try (PlainRun expected = runOf(whole);
        PlainRun actual = new PlainRun(partly, DataType.FP32, BATCH, LENGTH, recompute)) {
      assertThat(actual.run(inputs, targets)).isEqualTo(expected.run(inputs, targets));
      assertThat(actual.run(targets, inputs)).isEqualTo(expected.run(targets, inputs));
      assertThat(partly.parameters())
          .anyMatch(Parameter::isFrozen)
          .anyMatch(each -> !each.isFrozen());
      for (int i = 0; i < whole.parameters().size(); i++) {
        Parameter parameter = partly.parameters().get(i);
        if (!parameter.isFrozen()) {
          assertThat(actual.gradientOf(parameter))
              .as(parameter.name())
              .isEqualTo(expected.gradientOf(whole.parameters().get(i)));
        }
      }
    }
  }

  @ParameterizedTest
  @CsvSource({
    "layers.1, model.layers.1.mlp.up_proj.weight, true",
    "layers.1, model.layers.12.mlp.up_proj.weight, false",
    "layers.{2..12}.mlp, model.layers.12.mlp.up_proj.weight, true",
    "layers.{0..7}, model.layers.12.mlp.up_proj.weight, false",
    "norm, model.layers.0.input_layernorm.weight, false",
    "*norm, model.layers.0.input_layernorm.weight, true",
    "layers.*.weight, model.layers.0.input_layernorm.weight, true",
    "model.norm.weight, model.norm.weight, true"
  })
  void patternsMatchWholePartsOfAName(String pattern, String name, boolean matches) {
    assertThat(new NamePatterns("", List.of(pattern)).match(name)).isEqualTo(matches);
  }

  @Test
  void aPatternThatMatchesNothingIsRefused() {
    assertThatThrownBy(() -> model(LLAMA, "{}", freezing("embedding")))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("model.freeze", "embedding", "model.embed_tokens.weight");
  }

  @Test
  void masksFollowTheSampleAndNotItsPlaceInABatch() {
    LanguageModel model = model(Gpt2Test.config(true), DROPOUT, ModelOptions.of(1));
    try (PlainRun together = runOf(model);
        PlainRun alone = new PlainRun(model, DataType.FP32, 1, LENGTH, false)) {
      double loss = 0;
      for (int row = 0; row < BATCH; row++) {
        int at = row * LENGTH;
        loss +=
            alone.run(
                Arrays.copyOfRange(inputs, at, at + LENGTH),
                Arrays.copyOfRange(targets, at, at + LENGTH),
                40 + row);
      }
      assertThat(together.run(inputs, targets, 40)).isCloseTo(loss, within(1e-4));
      assertThat(together.run(inputs, targets, 43)).isNotCloseTo(loss, within(1e-2));
    }
  }

  @ParameterizedTest
  @MethodSource("variants")
  void evaluationAndPredictionAreTheForwardPassWithoutDropout(String config, String changes) {
    ModelOptions without =
        new ModelOptions(1, OptionalDouble.of(0), NamePatterns.NONE, NamePatterns.NONE);
    try (PlainRun run = runOf(model(config, changes, ModelOptions.of(1)));
        PlainRun plain = runOf(model(config, changes, without))) {
      assertThat(run.evaluate(inputs, targets)).isEqualTo(plain.run(inputs, targets));
      Arrays.fill(targets, -1);
      targets[3] = 5;
      double loss = run.evaluate(inputs, targets);
      float[] logits = run.logitsAfter(Arrays.copyOf(inputs, 4), 3);
      double total =
          IntStream.range(0, logits.length).mapToDouble(id -> Math.exp(logits[id])).sum();
      assertThat(Math.log(total) - logits[5]).isCloseTo(loss, within(1e-5));
    }
  }

  @Test
  void thePaddingRowLearnsNothingFromBeingLookedUp() {
    LanguageModel model = model(LLAMA, "{\"pad_token_id\": 2}", ModelOptions.of(1));
    inputs[0] = 2;
    inputs[1] = 3;
    try (PlainRun run = runOf(model)) {
      run.run(inputs, targets);
      float[] gradient = run.gradientOf(model.parameters().getFirst());
      assertThat(Arrays.copyOfRange(gradient, 2 * 16, 3 * 16)).containsOnly(0);
      assertThat(Arrays.copyOfRange(gradient, 3 * 16, 4 * 16)).doesNotContain(0);
    }
  }

  @Test
  void bothSpellingsOfRotaryScalingAgreeAndChangeTheLoss() {
    String scaling =
        "\"rope_type\": \"llama3\", \"factor\": 8, \"low_freq_factor\": 1, \"high_freq_factor\": 4, \"original_max_position_embeddings\": 64";
    double older = lossOf("{\"rope_theta\": 50, \"rope_scaling\": {" + scaling + "}}");
    assertThat(lossOf("{\"rope_parameters\": {\"rope_theta\": 50, " + scaling + "}}"))
        .isEqualTo(older);
    assertThat(
            List.of(
                older,
                lossOf("{\"rope_theta\": 50}"),
                lossOf(
                    "{\"rope_theta\": 50, \"rope_scaling\": {\"type\": \"linear\", \"factor\": 8}}")))
        .doesNotHaveDuplicates();
  }

  @ParameterizedTest
  @CsvSource({
    "llama-135m, 134515008",
    "llama-1b, 1235814400",
    "llama-3b, 3212749824",
    "llama-8b, 8030261248",
    "qwen2-0.5b, 494032768",
    "qwen2-1.5b, 1543714304",
    "qwen2-7b, 7615616512",
    "mistral-7b, 7248023552",
    "mixtral-8x7b, 46702792704",
    "qwen3-30b-a3b, 30532122624",
    "llama-405b, 405853388800",
    "phi3-3.8b, 3821079552",
    "gemma3-270m, 268098176",
    "gemma3-1b, 999885952",
    "qwen3-0.6b, 596049920",
    "qwen3-8b, 8190735360"
  })
  void presetsHaveTheSizesOfThePublishedModels(String name, long parameters) {
    assertThat(Models.fromPreset(name, ModelOptions.of(1)).parameterCount()).isEqualTo(parameters);
  }

  private double lossOf(String changes) {
    try (PlainRun run = runOf(model(LLAMA, changes, ModelOptions.of(1)))) {
      return run.evaluate(inputs, targets);
    }
  }
}
