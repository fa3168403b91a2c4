package io.zero4j.models;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;
import java.util.Random;
import java.util.Set;
import java.util.function.ToIntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Rows that hold several records, and generation from a cache, against one record in one pass. */
class PositionsTest {
  private static final int LENGTH = 9;

  private final int[] ids = new Random(1).ints(LENGTH + 1, 0, 13).toArray();

  static List<LanguageModel> models() {
    ModelOptions plain =
        new ModelOptions(1, OptionalDouble.of(0), NamePatterns.NONE, NamePatterns.NONE);
    return DecoderTest.variants().stream()
        .map(each -> DecoderTest.model((String) each.get()[0], (String) each.get()[1], plain))
        .toList();
  }

  @ParameterizedTest
  @MethodSource("models")
  void packedRecordsHaveTheLossAndGradientsOfTheirOwnRows(LanguageModel model) {
    int[] positions = {0, 1, 2, 3, 4, 0, 0, 1, 2};
    int[] targets = Arrays.copyOfRange(ids, 1, LENGTH + 1);
    try (PlainRun packed =
            new PlainRun(model, new CompiledModel.Options(DataType.FP32, 1, true), LENGTH, true);
        PlainRun apart = new PlainRun(model, DataType.FP32, 1, LENGTH, false)) {
      double loss = 0;
      for (int[] record : new int[][] {{0, 5}, {5, 6}, {6, 9}}) {
        int[] counted = Arrays.copyOf(Arrays.copyOfRange(targets, record[0], record[1]), LENGTH);
        Arrays.fill(counted, record[1] - record[0], LENGTH, -1);
        loss +=
            apart.run(
                Arrays.copyOf(Arrays.copyOfRange(ids, record[0], record[1]), LENGTH), counted);
      }
      assertThat(
              packed.run(new TrainingPass.Sample(Arrays.copyOf(ids, LENGTH), targets, positions)))
          .isCloseTo(loss, withinPercentage(1e-4));
      for (Parameter parameter : model.parameters()) {
        assertThat(packed.gradientOf(parameter))
            .as(parameter.name())
            .containsExactly(apart.gradientOf(parameter), within(1e-4f));
      }
    }
  }

  @ParameterizedTest
  @MethodSource("models")
  void generationFromACacheIsThatOfWholePassesAlsoOnceItIsFull(LanguageModel model) {
    try (PlainRun cached = new PlainRun(model, DataType.FP32, 1, LENGTH, false);
        PlainRun whole = new PlainRun(model, DataType.FP32, 1, LENGTH, false)) {
      List<float[]> seen = new ArrayList<>();
      int[] prompt = Arrays.copyOf(ids, 3);
      int[] all = Arrays.copyOf(prompt, 12);
      int[] made =
          new Generation(
                  cached.decoding,
                  cached::logitsOf,
                  logits -> seen.add(logits) ? Generation.greedy(logits) : 0)
              .after(prompt, 9, Set.of());
      System.arraycopy(made, 0, all, 3, 9);
      for (int count = 3; count < 12; count++) {
        float[] expected =
            whole.logitsAfter(Arrays.copyOfRange(all, count > LENGTH ? 5 : 0, count), LENGTH);
        assertThat(seen.get(count - 3)).containsExactly(expected, within(1e-4f));
      }
      assertThat(
              new Generation(cached.decoding, cached::logitsOf, Generation::greedy)
                  .after(prompt, 9, Set.of(made[0])))
          .containsExactly(made[0]);
    }
  }

  @Test
  void samplingFollowsTheSoftmaxAtItsTemperature() {
    ToIntFunction<float[]> choice = Generation.sampling(2, 1);
    float[] logits = {0, Float.NEGATIVE_INFINITY, (float) (2 * Math.log(3))};
    Map<Integer, Long> counts =
        IntStream.range(0, 2000)
            .mapToObj(_ -> choice.applyAsInt(logits))
            .collect(Collectors.groupingBy(id -> id, Collectors.counting()));
    assertThat(counts).containsOnlyKeys(0, 2);
    assertThat(counts.get(2)).isBetween(1440L, 1560L);
  }
}
