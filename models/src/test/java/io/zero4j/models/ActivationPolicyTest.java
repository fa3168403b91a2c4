package io.zero4j.models;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.graph.Lora;
import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.graph.compile.Fp8Mode;
import io.zero4j.graph.compile.OpListing;
import io.zero4j.graph.rewrite.ActivationPolicy;
import io.zero4j.graph.testing.RandomGraphs;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

class ActivationPolicyTest {
  private static final int LENGTH = 7;
  private static final int ALL = Integer.MAX_VALUE;
  private static final ActivationPolicy KEEP = ActivationPolicy.recomputing(false);

  static Stream<Arguments> models() {
    String dropout = "{\"attn_pdrop\": 0.3, \"resid_pdrop\": 0.25}";
    Lora lora = Lora.of(2, 3).withDropout(0.2);
    return Stream.of(
        Arguments.of(DecoderTest.model(DecoderTest.LLAMA, "{}", ModelOptions.of(1)), 1),
        Arguments.of(DecoderTest.model(Gpt2Test.config(true), dropout, ModelOptions.of(1)), 3),
        Arguments.of(
            Models.fromSource(
                DecoderTest.LLAMA, RandomGraphs::withoutZeros, ModelOptions.of(1).with(lora)),
            2));
  }

  private static CompiledModel.Options options(DataType type, int batch, ActivationPolicy policy) {
    return new CompiledModel.Options(type, batch, policy, Fp8Mode.OFF, true);
  }

  @ParameterizedTest
  @MethodSource("models")
  void tilesChangeOnlyRoundingAndTheRestNoBit(LanguageModel model, int batch) {
    int[] inputs = new Random(1).ints(batch * LENGTH, 0, 13).toArray();
    int[] targets = new Random(2).ints(batch * LENGTH, 0, 13).toArray();
    try (PlainRun keeping =
        new PlainRun(model, options(DataType.FP32, batch, KEEP), LENGTH, false)) {
      double loss = keeping.run(inputs, targets);
      for (ActivationPolicy policy :
          List.of(
              new ActivationPolicy(1, ALL, 0, true),
              new ActivationPolicy(0, 0, 3, false),
              new ActivationPolicy(ALL, 0, 2, true))) {
        float tolerance = policy.tileTokens() == 0 ? 0 : 1e-4f;
        try (PlainRun lean =
            new PlainRun(model, options(DataType.FP32, batch, policy), LENGTH, false)) {
          assertThat(lean.run(inputs, targets))
              .isCloseTo(loss, withinPercentage((double) tolerance));
          for (Parameter parameter : model.parameters()) {
            if (!parameter.isFrozen()) {
              assertThat(lean.gradientOf(parameter))
                  .as(parameter + " under " + policy)
                  .doesNotContain(Float.NaN)
                  .containsExactly(keeping.gradientOf(parameter), within(tolerance));
            }
          }
        }
      }
    }
  }

  @Test
  void eachSavingTakesLessMemoryAndTilesNoMoreArithmetic() {
    LanguageModel model =
        DecoderTest.model(
            DecoderTest.LLAMA,
            "{\"max_position_embeddings\": 262144, \"intermediate_size\": 128, \"num_hidden_layers\": 6}",
            ModelOptions.of(1));
    long before = Long.MAX_VALUE;
    List<OpListing.Row> ops = List.of();
    for (ActivationPolicy policy :
        List.of(
            KEEP,
            new ActivationPolicy(0, 2, 0, false),
            new ActivationPolicy(0, ALL, 0, false),
            new ActivationPolicy(ALL, 0, 0, false),
            new ActivationPolicy(ALL, 0, 32_768, false),
            new ActivationPolicy(ALL, 0, 32_768, true))) {
      TrainingPass pass =
          model.pass(new MemoryArena(), options(DataType.BF16, 1, policy), 262_144, false);
      assertThat(pass.memory().bytes()).as("%s", policy).isLessThan(before);
      before = pass.memory().bytes();
      ops = pass.ops();
    }
    assertThat(ops.stream().filter(row -> row.name().equals("GemmGatedGradient"))).hasSize(6 * 8);
    // Tiles within a recomputed block run once in forward and once in backward, and no third time.
    assertThat(ops.stream().filter(row -> row.name().equals("GemmGated"))).hasSize(2 * 6 * 8);
    assertThat(ops.stream().map(OpListing.Row::lane).filter(lane -> lane.startsWith("copy")))
        .hasSize(2 * 5);
  }
}
