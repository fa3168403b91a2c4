package io.zero4j.models;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.graph.Lora;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Parameter;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalDouble;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What is particular to mixtures of experts. {@link DecoderTest} has their gradients. */
class ExpertsTest {
  private static final int LENGTH = 7;
  private static final String MIXTRAL =
      "{\"model_type\": \"mixtral\", \"num_local_experts\": 4, \"router_aux_loss_coef\": 0.5, %s}";
  private static final String BALANCED = "\"output_router_logits\": true";

  private final int[] inputs = new Random(1).ints(2 * LENGTH, 0, 13).toArray();
  private final int[] targets = new Random(2).ints(2 * LENGTH, 0, 13).toArray();

  private static LanguageModel mixtral(String more) {
    return DecoderTest.model(DecoderTest.LLAMA, MIXTRAL.formatted(more), ModelOptions.of(1));
  }

  private static PlainRun runOf(LanguageModel model) {
    return new PlainRun(model, DataType.FP32, 2, LENGTH, false);
  }

  @Test
  void parametersHaveTheirNamesOnDisk() {
    assertThat(mixtral(BALANCED).parameters().stream().map(Parameter::toString))
        .contains(
            "model.layers.2.block_sparse_moe.gate.weight[4, 16]",
            "model.layers.2.block_sparse_moe.experts.3.w1.weight[20, 16]",
            "model.layers.2.block_sparse_moe.experts.3.w2.weight[16, 20]",
            "model.layers.2.block_sparse_moe.experts.3.w3.weight[20, 16]");
    String sparse =
        "{\"model_type\": \"qwen3_moe\", \"num_experts\": 8, \"num_hidden_layers\": 6, \"decoder_sparse_step\": 2, \"mlp_only_layers\": [3]}";
    assertThat(
            DecoderTest.model(DecoderTest.LLAMA, sparse, ModelOptions.of(1)).parameters().stream()
                .map(Parameter::name)
                .filter(name -> name.endsWith("mlp.gate.weight")))
        .containsExactly("model.layers.1.mlp.gate.weight", "model.layers.5.mlp.gate.weight");
  }

  /** With equal probabilities the loss is the number of choices, whichever experts they fall on. */
  @ParameterizedTest
  @CsvSource({"true, 1", "false, 0"})
  void trainingAloneAddsTheBalanceLossWhereTheConfigAsks(boolean asked, double eachToken) {
    LanguageModel model = mixtral("\"output_router_logits\": " + asked);
    targets[3] = -1;
    try (PlainRun run = runOf(model)) {
      model.parameters().stream()
          .filter(each -> each.name().endsWith(".gate.weight"))
          .forEach(router -> run.setWeights(router, new float[0]));
      assertThat(run.run(inputs, targets) - run.evaluate(inputs, targets))
          .isCloseTo(eachToken * (2 * LENGTH - 1), within(1e-4));
    }
  }

  @Test
  void theBalanceLossIsAddedWhereOnlyTheHeadIsTrained() {
    ModelOptions headAlone =
        new ModelOptions(
            1,
            OptionalDouble.empty(),
            new NamePatterns("model.freeze", List.of("embed_tokens", "layers", "model.norm")),
            NamePatterns.NONE);
    String config = MIXTRAL.formatted(BALANCED + ", \"tie_word_embeddings\": false");
    try (PlainRun all = runOf(DecoderTest.model(DecoderTest.LLAMA, config, ModelOptions.of(1)));
        PlainRun head = runOf(DecoderTest.model(DecoderTest.LLAMA, config, headAlone))) {
      assertThat(head.run(inputs, targets)).isCloseTo(all.run(inputs, targets), within(1e-6));
    }
  }

  @Test
  void theBalanceLossHasItsGradientAndLeavesPaddingOut() {
    LanguageModel model = mixtral(BALANCED);
    Arrays.fill(targets, LENGTH - 3, LENGTH + 2, -1);
    try (PlainRun exact = runOf(model);
        PlainRun probe = runOf(model)) {
      double loss = exact.run(inputs, targets);
      inputs[LENGTH - 3] = (inputs[LENGTH - 3] + 1) % 13;
      assertThat(probe.run(inputs, targets)).isCloseTo(loss, within(1e-6));
      exact.assertGradientsAreSlopes(
          model.parameters().stream().filter(each -> !each.name().contains("experts")).toList(),
          probe,
          () -> probe.run(inputs, targets),
          2e-5);
    }
  }

  @Test
  void whatCannotBeTrainedAsInTransformersIsRefused() {
    assertThatThrownBy(() -> mixtral("\"router_jitter_noise\": 0.1"))
        .hasMessageContaining("router_jitter_noise is 0.1");
    assertThatThrownBy(() -> mixtral("\"num_experts_per_tok\": 5"))
        .hasMessageContaining("from 1 to that of the experts, 4");
    ModelOptions some = ModelOptions.of(1).with(Lora.of(2, 2).on(name -> name.contains(".1.w2")));
    assertThatThrownBy(
            () -> DecoderTest.model(DecoderTest.LLAMA, MIXTRAL.formatted(BALANCED), some))
        .hasMessageContaining("name all experts of a block, or none");
  }
}
