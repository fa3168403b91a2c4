package io.zero4j.models;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Parameter;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

class Gpt2Test {
  private static final int VOCABULARY = 13;
  private static final int LENGTH = 7;

  private final Random random = new Random(1);

  static String config(boolean tied) {
    return """
        {"model_type": "gpt2", "vocab_size": 13, "n_positions": 9, "n_layer": 3, "n_head": 2,
         "n_embd": 10, "n_inner": 17, "initializer_range": 0.3, "tie_word_embeddings": %s}
        """
        .formatted(tied);
  }

  static LanguageModel small(boolean tied) {
    return Models.fromConfig(config(tied), "the test's config", 1, true);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void everyGradientIsTheSlopeOfTheLoss(boolean tied) {
    LanguageModel model = small(tied);
    int[] inputs = ids(3 * LENGTH);
    int[] targets = ids(3 * LENGTH);
    targets[4] = -1;
    try (PlainRun exact = new PlainRun(model, DataType.FP32, 3, LENGTH, false);
        PlainRun probe = new PlainRun(model, DataType.FP32, 3, LENGTH, false)) {
      exact.run(inputs, targets);
      assertThat(exact.countedTokens()).isEqualTo(3 * LENGTH - 1);
      for (Parameter parameter : model.parameters()) {
        float[] weights = PlainRun.firstValues(parameter);
        float[] gradient = exact.gradientOf(parameter);
        float[] above = weights.clone();
        float[] below = weights.clone();
        double predicted = 0;
        for (int i = 0; i < weights.length; i++) {
          float nudge = random.nextFloat(-5e-4f, 5e-4f);
          above[i] += nudge;
          below[i] -= nudge;
          predicted += (above[i] - below[i]) * gradient[i];
        }
        probe.setWeights(parameter, above);
        double rise = probe.run(inputs, targets);
        probe.setWeights(parameter, below);
        rise -= probe.run(inputs, targets);
        probe.setWeights(parameter, weights);
        assertThat(predicted)
            .as(parameter.name())
            .isCloseTo(rise, within(1e-5 + 2e-3 * Math.abs(rise)));
        assertThat(Arrays.copyOfRange(gradient, weights.length, gradient.length))
            .containsExactly(new float[gradient.length - weights.length], within(0f));
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"FP32", "BF16", "FP16"})
  void recomputationChangesNoBit(DataType type) {
    LanguageModel model = small(true);
    int[] inputs = ids(2 * LENGTH);
    int[] targets = ids(2 * LENGTH);
    try (PlainRun keeping = new PlainRun(model, type, 2, LENGTH, false);
        PlainRun redoing = new PlainRun(model, type, 2, LENGTH, true)) {
      assertThat(redoing.run(inputs, targets)).isFinite().isEqualTo(keeping.run(inputs, targets));
      for (Parameter parameter : model.parameters()) {
        assertThat(redoing.gradientOf(parameter))
            .doesNotContain(Float.NaN)
            .isEqualTo(keeping.gradientOf(parameter));
      }
    }
  }

  @Test
  void aBatchWithSeveralChunksOfLogitsEqualsItsHalves() {
    LanguageModel model = small(false);
    int sequences = 601;
    int half = sequences * LENGTH;
    int[] inputs = ids(2 * half);
    int[] targets = ids(2 * half);
    try (PlainRun whole = new PlainRun(model, DataType.FP32, 2 * sequences, LENGTH, false);
        PlainRun halves = new PlainRun(model, DataType.FP32, sequences, LENGTH, false)) {
      double loss = 0;
      for (int at = 0; at < 2 * half; at += half) {
        loss +=
            halves.run(
                Arrays.copyOfRange(inputs, at, at + half),
                Arrays.copyOfRange(targets, at, at + half));
      }
      assertThat(whole.run(inputs, targets)).isCloseTo(loss, withinPercentage(1e-4));
      for (Parameter parameter : model.parameters()) {
        assertThat(whole.gradientOf(parameter))
            .as(parameter.name())
            .containsExactly(halves.gradientOf(parameter), within(1e-2f));
      }
    }
  }

  @ParameterizedTest
  @CsvSource({
    "gpt2-124m, 124439808",
    "gpt2-774m, 774030080",
    "gpt2-1.5b, 1557611200",
    "gpt2-6.7b, 6654210048"
  })
  void presetsCountNoPadding(String name, long parameters) {
    LanguageModel model = Models.fromPreset(name, 1);
    assertThat(model.parameterCount()).isEqualTo(parameters);
    assertThat(model.parameters().getFirst().paddedElements())
        .isEqualTo(50304L * model.hiddenSize());
    assertThat((double) model.flopsPerToken(1)).isCloseTo(6.0 * parameters, withinPercentage(1));
  }

  @Test
  void aBlockKeepsTenWidthsATokenOrOneWithRecomputation() {
    for (boolean recompute : new boolean[] {false, true}) {
      long perBlock = activationBytes(3, recompute) - activationBytes(2, recompute);
      assertThat(perBlock / (8 * 1024 * 768 * 2.0))
          .isCloseTo(recompute ? 1 : 10, withinPercentage(1));
    }
  }

  @Test
  void freshWeightsAreDistributedAsInTransformers() {
    Map<String, Double> deviations = new HashMap<>();
    for (Parameter parameter : Models.fromPreset("gpt2-124m", 1).parameters()) {
      float[] values = new float[768];
      parameter.initializer().fill(0, values);
      deviations.put(parameter.name(), Math.sqrt(Simd.dot(values, 0, values, 0, 768) / 768));
    }
    assertThat(deviations.get("transformer.wte.weight")).isCloseTo(0.02, withinPercentage(10));
    assertThat(deviations.get("transformer.h.3.mlp.c_fc.weight"))
        .isCloseTo(0.02, withinPercentage(10));
    assertThat(deviations.get("transformer.h.3.attn.c_proj.weight"))
        .isCloseTo(0.02 / Math.sqrt(24), withinPercentage(10));
    assertThat(deviations.get("transformer.h.3.attn.c_proj.bias")).isZero();
    assertThat(deviations.get("transformer.ln_f.weight")).isOne();
  }

  @Test
  void sequencesBeyondThePositionsAreRefused() {
    assertThatThrownBy(() -> small(true).pass(new MemoryArena(), DataType.FP32, 1, 10, false))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("n_positions", "data.sequence_length");
  }

  private static long activationBytes(int layers, boolean recompute) {
    String config =
        Models.fromPreset("gpt2-124m", 1)
            .configJson()
            .replaceAll("(\"n_layer\" *:) *12", "$1" + layers);
    MemoryArena arena = new MemoryArena();
    Models.fromConfig(config, "the preset", 1, false)
        .pass(arena, DataType.BF16, 8, 1024, recompute);
    return arena.footprint().deviceBytes(Category.ACTIVATIONS);
  }

  private int[] ids(int count) {
    return random.ints(count, 0, VOCABULARY).toArray();
  }
}
