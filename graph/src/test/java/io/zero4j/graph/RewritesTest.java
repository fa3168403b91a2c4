package io.zero4j.graph;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.graph.compile.CompiledGraph;
import io.zero4j.graph.compile.InputLayout;
import io.zero4j.graph.rewrite.Rewrites;
import io.zero4j.graph.testing.RandomGraphs;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Parameter;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class RewritesTest {
  static LongStream seeds() {
    return LongStream.range(0, 40);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void fusionsChangeOnlyRoundingAndRecomputationNoBit(long seed) {
    Model fused = RandomGraphs.model(seed);
    Model plain = RandomGraphs.model(seed, Rewrites::unfused);
    try (GraphRun expected = new GraphRun(plain, false);
        GraphRun actual = new GraphRun(fused, false);
        GraphRun recomputing = new GraphRun(fused, true)) {
      for (int microBatch = 0; microBatch < 2; microBatch++) {
        assertThat(actual.train())
            .isCloseTo(expected.train(), withinPercentage(1e-3))
            .isEqualTo(recomputing.train());
      }
      for (Parameter parameter :
          fused.parameters().stream().filter(each -> !each.isFrozen()).toList()) {
        float[] wanted = expected.gradientOf(plain.parameter(parameter.name()));
        float size =
            (float)
                IntStream.range(0, wanted.length)
                    .mapToDouble(i -> Math.abs(wanted[i]))
                    .max()
                    .orElseThrow();
        assertThat(actual.gradientOf(parameter))
            .as(parameter.name())
            .doesNotContain(Float.NaN)
            .containsExactly(wanted, within(1e-4f * (1 + size)))
            .isEqualTo(recomputing.gradientOf(parameter));
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aHeadThatSkipsUncountedTokensGivesTheSameGradients(boolean recompute) {
    Layers net = Layers.seeded(1);
    Value hidden = net.block("a").linear("dense", net.input("x", 40, 4), 4).tanh();
    hidden = net.block("b").linear("dense", hidden, 4);
    Value logits = net.linear("head", hidden, 90, false);
    Model model = Model.of(logits, net.crossEntropy(logits, net.labels("y", 90, 40)));
    // Sample 0 counts nothing, sample 1 as much as it may, and sample 2 less.
    int[] labels =
        IntStream.range(0, 120)
            .map(i -> i >= 40 && i % (i < 80 ? 5 : 9) == 0 ? i % 90 : -1)
            .toArray();
    try (GraphRun whole = new GraphRun(model, recompute);
        GraphRun skipping = new GraphRun(model, recompute)) {
      skipping.compiled.skipUncounted(8);
      for (GraphRun run : List.of(whole, skipping)) {
        run.compiled
            .layout()
            .values("y", run.compiled.input())
            .segment()
            .copyFrom(MemorySegment.ofArray(labels));
      }
      assertThat(skipping.compiled.ops()).anyMatch(row -> row.name().equals("GatherRows"));
      assertThat(skipping.train()).isCloseTo(whole.train(), withinPercentage(1e-4));
      for (Parameter parameter : model.parameters()) {
        assertThat(skipping.gradientOf(parameter))
            .doesNotContain(Float.NaN)
            .containsExactly(whole.gradientOf(parameter), within(1e-5f));
      }
    }
  }

  @Test
  void aBlockKeepsItsInputAndItsActivationsInputOrWhenRecomputedItsInputAlone() {
    long row = 3 * 64 * Float.BYTES;
    assertThat(activationBytes(9, false) - activationBytes(8, false)).isEqualTo(row * (16 + 64));
    assertThat(activationBytes(9, true) - activationBytes(8, true)).isEqualTo(row * 16);
  }

  private static long activationBytes(int blocks, boolean recompute) {
    Layers net = Layers.seeded(1);
    Value x = net.input("x", 64, 16);
    for (int i = 0; i < blocks; i++) {
      Layers block = net.block("b" + i);
      x = block.linear("down", block.linear("up", x, 64).gelu(), 16);
    }
    try (GraphRun run = new GraphRun(Model.of(x, x), recompute)) {
      return run.activationBytes();
    }
  }

  @Test
  void anAdaptedLayerComputesItsMergedWeight() {
    Layers net = Layers.of(1, RandomGraphs::withoutZeros);
    Value y = net.withLora(Lora.of(4, 6).rankStabilized()).linear("dense", net.input("x", 5), 7);
    Model adapted = Model.of(y, y.times(y));
    assertThat(
            adapted.parameters().stream().filter(each -> !each.isFrozen()).map(Parameter::toString))
        .containsExactly("dense.lora_A.weight[4, 5]", "dense.lora_B.weight[7, 4]");
    float[] merged = GraphRun.firstValues(adapted.parameter("dense.weight"));
    float[] down = GraphRun.firstValues(adapted.parameter("dense.lora_A.weight"));
    float[] up = GraphRun.firstValues(adapted.parameter("dense.lora_B.weight"));
    assertThat(IntStream.range(0, down.length).mapToDouble(i -> down[i] * Math.sqrt(5)))
        .allMatch(x -> Math.abs(x) <= 1)
        .anyMatch(x -> x < -0.7)
        .anyMatch(x -> x > 0.7);
    for (int i = 0; i < 7 * 5 * 4; i++) {
      merged[i / 4] += 3 * up[i / 20 * 4 + i % 4] * down[i % 4 * 5 + i / 4 % 5];
    }
    Layers other = Layers.seeded(1);
    Value z = other.linear("dense", other.input("x", 5), 7);
    Model plain = Model.of(z, z.times(z));
    try (GraphRun actual = new GraphRun(adapted, false);
        GraphRun expected = new GraphRun(plain, false)) {
      expected.setWeights(plain.parameter("dense.weight"), merged);
      assertThat(actual.train()).isCloseTo(expected.train(), withinPercentage(1e-3));
    }
  }

  @Test
  void aReluRidesInItsLayersGemmAndItsGradientSumsThatOfTheBias() {
    Layers net = Layers.seeded(1);
    Value x = net.block("a").linear("dense", net.input("x", 8), 8).relu();
    x = net.block("b").linear("dense", x, 8);
    try (GraphRun run = new GraphRun(Model.of(x, x), false)) {
      assertThat(
              run.compiled.ops().stream()
                  .filter(row -> row.block().equals("a"))
                  .map(row -> row.name()))
          .containsExactly("Gemm", "ReluBackward", "Gemm", "FinishSums");
    }
  }

  /** A GEMM's ReLU may hide a NaN, which only a weight gradient would then show. */
  @Test
  void withoutAWeightGradientAReluIsAnOpOfItsOwn() {
    Layers net = Layers.seeded(1);
    Value x = net.block("a").frozen().linear("dense", net.input("x", 8), 8).relu();
    x = net.block("b").linear("dense", x, 8).relu();
    Model model = Model.of(x, x);
    Dag fused = Rewrites.last(model.loss(), model.units(), DataType.FP32);
    InputLayout layout = new InputLayout(3, List.of(fused));
    for (boolean training : List.of(true, false)) {
      assertThat(
              new CompiledGraph(fused, model.units(), DataType.FP32, layout, training)
                  .ops().stream()
                      .filter(row -> row.pass().equals("forward") && row.layer().contains("relu"))
                      .map(row -> row.block() + " " + row.name()))
          .containsExactlyElementsOf(
              training
                  ? List.of("a Pointwise", "b Gemm")
                  : List.of("a Pointwise", "b Gemm", "b Pointwise"));
    }
  }

  @Test
  void frozenLayersBeforeAllTrainedOnesHaveNoBackward() {
    Layers net = Layers.seeded(1);
    Value x = net.block("a").frozen().linear("dense", net.input("x", 8), 8).relu();
    x = net.block("b").linear("dense", x, 8).relu();
    x = net.block("c").frozen().linear("dense", x, 8);
    try (GraphRun run = new GraphRun(Model.of(x, x), false)) {
      assertThat(
              run.compiled.ops().stream()
                  .filter(row -> row.pass().equals("backward") && row.name().equals("Gemm"))
                  .map(row -> row.block() + " " + row.lane()))
          .containsExactly("c compute", "b aside");
    }
  }
}
