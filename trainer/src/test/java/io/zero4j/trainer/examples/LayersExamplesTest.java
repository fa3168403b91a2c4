package io.zero4j.trainer.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.engine.ModelTrainer;
import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import java.util.Arrays;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.example.layers.Mlp;
import org.example.layers.TextClassifier;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The programs of {@code examples/layers}. */
class LayersExamplesTest {
  private static final int STEPS = 100;

  private static double[] encoderLosses(
      Rank rank, ZeroConfig config, int steps, Consumer<ModelTrainer> atEnd) {
    try (ModelTrainer trainer =
        Zero.trainer(TextClassifier.model(), TextClassifier.reviews(false), config, rank)) {
      double[] losses = IntStream.range(0, steps).mapToDouble(_ -> trainer.step().loss()).toArray();
      atEnd.accept(trainer);
      return losses;
    }
  }

  private static void assertLearnt(ModelTrainer trainer) {
    assertThat(trainer.evaluate(TextClassifier.reviews(true))).isLessThan(0.1);
  }

  private static double[] firstLossesOnOneCpuRank() {
    double[][] losses = new double[1][];
    Zero.spawn(
        1,
        rank ->
            losses[0] = encoderLosses(rank, ZeroConfig.parse(TextClassifier.CONFIG), 15, _ -> {}));
    return losses[0];
  }

  @Test
  void theMlpLearnsWithANodeOfItsOwn() {
    Zero.spawn(2, rank -> assertThat(Mlp.train(rank)).isLessThan(0.1));
  }

  @Tag("launcher") // Long enough to repay the optimizing compiler.
  @Test
  void theEncoderLearnsAtStageThreeOnFourRanksWithTheLossesOfOne() {
    double[] expected = firstLossesOnOneCpuRank();
    Zero.spawn(
        4,
        rank ->
            assertThat(
                    encoderLosses(
                        rank,
                        ZeroConfig.parse(TextClassifier.CONFIG),
                        STEPS,
                        LayersExamplesTest::assertLearnt))
                .startsWith(expected, within(1e-4)));
  }

  @Tag("gpu")
  @Test
  void theMlpsKernelRunsOnAGpu() {
    try (Rank rank = Zero.join()) {
      assertThat(rank.gpu()).isPresent();
      assertThat(Mlp.train(rank)).isLessThan(0.1);
    }
  }

  @Tag("gpu")
  @ParameterizedTest
  @CsvSource({"false, 1e-3", "true, 5e-2"})
  void theEncoderLearnsOnAGpuAsAReplayedGraph(boolean bf16, double tolerance) {
    ZeroConfig config =
        ZeroConfig.parse(TextClassifier.CONFIG).toBuilder().set("bf16.enabled", bf16).build();
    try (Rank rank = Zero.join()) {
      assertThat(rank.gpu()).isPresent();
      double[] losses =
          encoderLosses(
              rank,
              config,
              STEPS,
              trainer -> {
                assertThat(trainer.engine().diagnostics().report()).containsEntry("replayed", true);
                assertLearnt(trainer);
              });
      assertThat(losses).startsWith(Arrays.copyOf(firstLossesOnOneCpuRank(), 8), within(tolerance));
    }
  }
}
