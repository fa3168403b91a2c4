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

class Gpt2Test {
  private static final int VOCABULARY = 13;
  private static final int LENGTH = 7;

  private final Random random = new Random(1);

  static String config(boolean tied) {
    return """
        {"model_type": "gpt2", "vocab_size": 13, "n_positions": 9, "n_layer": 3, "n_head": 2,
         "n_embd": 10, "n_inner": 17, "initializer_range": 0.3, "tie_word_embeddings": %s,
         "attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
        """
        .formatted(tied);
  }

  static LanguageModel small(boolean tied) {
    return Models.fromConfig(config(tied), "the test's config", ModelOptions.of(1));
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
    LanguageModel model = Models.fromPreset(name, ModelOptions.of(1));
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
    for (Parameter parameter : Models.fromPreset("gpt2-124m", ModelOptions.of(1)).parameters()) {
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
        Models.fromPreset("gpt2-124m", ModelOptions.of(1))
            .configJson()
            .replaceAll("(\"n_layer\" *:) *12", "$1" + layers);
    MemoryArena arena = new MemoryArena();
    Models.fromConfig(config, "the preset", ModelOptions.of(1))
        .pass(arena, DataType.BF16, 8, 1024, recompute);
    return arena.footprint().deviceBytes(Category.ACTIVATIONS);
  }

  private int[] ids(int count) {
    return random.ints(count, 0, VOCABULARY).toArray();
  }
}
