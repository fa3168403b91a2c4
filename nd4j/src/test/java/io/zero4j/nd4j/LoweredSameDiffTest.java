package io.zero4j.nd4j;

import static java.util.Map.entry;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.samediff.lower.OpTable;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.autodiff.listeners.records.History;
import org.nd4j.autodiff.loss.LossReduce;
import org.nd4j.autodiff.samediff.SDIndex;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.VariableType;
import org.nd4j.evaluation.classification.Evaluation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.impl.controlflow.compat.StopGradient;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.Conv2DConfig;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;

/** SameDiff graphs on zero4j's kernels, against plain {@code fit}. */
class LoweredSameDiffTest {
  private static final double TOLERANCE = 2e-5;

  private interface Ops {
    SDVariable of(SameDiff sd, SDVariable x, SDVariable y);
  }

  /** Each takes two values of [rows, 2, 3]. */
  private static final Map<String, Ops> OPS =
      Map.ofEntries(
          entry(
              "arithmetic",
              (sd, x, y) ->
                  sd.math()
                      .mergeAdd(
                          x.mul(y).rsub(y),
                          x.div(y.mul(y).add(1)),
                          sd.math().abs(x).add(1).rdiv(y),
                          x.squaredDifference(y).neg(),
                          sd.max(x, y).sub(sd.min(x, y).mul(0.5)))),
          entry(
              "broadcasts",
              (_, x, y) -> x.mul(y.mean(true, 1)).sub(y.sum(true, 0, 2)).div(x.norm2(true, 2))),
          entry(
              "scalars",
              (sd, x, y) ->
                  sd.math()
                      .pow(sd.math().exp(x.div(3)), 1.5)
                      .rdiv(2)
                      .add(
                          y.sub(1)
                              .rsub(0.5)
                              .mul(
                                  x.gt(0.1)
                                      .castTo(DataType.FLOAT)
                                      .sub(
                                          x.lt(-0.2)
                                              .castTo(DataType.FLOAT)
                                              .add(x.eq(0).castTo(DataType.FLOAT)))))),
          entry(
              "functions",
              (sd, x, y) ->
                  sd.math()
                      .log(sd.math().sqrt(sd.math().square(x).add(1)))
                      .mul(sd.math().rsqrt(sd.math().abs(y).add(1)))
                      .add(sd.math().erf(sd.identity(y)))
                      .add(sd.math().cube(x).mul(0.1))),
          entry(
              "activations",
              (sd, x, y) ->
                  sd.math()
                      .mergeAdd(
                          sd.nn().sigmoid(x),
                          sd.nn().swish(y),
                          sd.nn().selu(x),
                          sd.nn().softplus(y),
                          sd.nn().softsign(x),
                          sd.nn().hardTanh(y),
                          sd.nn().hardSigmoid(x),
                          sd.nn().elu(y),
                          sd.nn().leakyRelu(x, 0.2),
                          sd.nn().relu6(y.mul(5), 0))
                      .mul(0.1)),
          entry(
              "reductions",
              (sd, x, y) ->
                  sd.math()
                      .mergeAdd(x.max(2), x.norm1(2), sd.variance(x, true, 2), y.min(2))
                      .mul(0.2)),
          entry("sqnorm", (sd, x, y) -> sd.squaredNorm(y, 2).mul(0.2).add(x.sum(2))),
          entry("std", (sd, x, y) -> y.std(true, 2).add(x.sum(2))),
          entry(
              "softmaxes",
              (sd, x, y) ->
                  sd.nn()
                      .softmax(x, 1)
                      .mul(sd.nn().logSoftmax(y).add(new StopGradient(sd, x).outputVariable()))),
          entry(
              "norms",
              (sd, x, y) ->
                  sd.nn().layerNorm(x, y.mean(0, 2), true, 1, 2).add(sd.math().standardize(y, 2))),
          entry(
              "bias",
              (sd, x, y) ->
                  sd.nn()
                      .reluLayer(
                          sd.nn().biasAdd(x, y.mean(0, 1), false).reshape(-1, 3),
                          sd.transpose(y.mean(0)),
                          y.sum(0, 2))),
          entry(
              "shapes",
              (sd, x, y) ->
                  sd.concat(
                          1,
                          sd.stack(
                              1,
                              sd.unstack(x, 2, 3)[2],
                              sd.squeeze(sd.slice(y, new int[] {0, 0, 1}, -1, 2, 1), 2)),
                          sd.tile(sd.expandDims(x.sum(2), 1), 1, 2, 1))
                      .mul(y.get(SDIndex.all(), SDIndex.interval(1, 2), SDIndex.interval(0, 2)))),
          entry(
              "computed shapes",
              (sd, x, y) -> sd.reshape(sd.gather(x, new int[] {1, 2, 0}, 2), sd.shape(y)).mul(y)),
          entry(
              "attention",
              (sd, x, y) ->
                  sd.nn()
                      .dotProductAttention(x, y, x.mul(y), null, true)
                      .add(
                          sd.nn()
                              .dotProductAttention(
                                  y, x, y, x.sum(1).gt(-1).castTo(DataType.FLOAT), false))),
          entry(
              "depthwise",
              (sd, x, y) ->
                  sd.cnn()
                      .depthWiseConv2d(
                          x.reshape(-1, 1, 3, 2),
                          y.mean(0).reshape(1, 1, 2, 3),
                          Conv2DConfig.builder().kH(1).kW(1).dataFormat("NHWC").build())));

  /** Each takes predictions and one-hot labels. */
  private static final Map<String, Ops> LOSSES =
      Map.ofEntries(
          entry(
              "smoothed",
              (sd, out, labels) ->
                  sd.loss()
                      .softmaxCrossEntropy(
                          labels,
                          out,
                          labels.get(SDIndex.all(), SDIndex.point(0)).mul(3),
                          LossReduce.MEAN_BY_NONZERO_WEIGHT_COUNT,
                          0.1)
                      .add(
                          sd.loss()
                              .sigmoidCrossEntropy(
                                  labels, out, labels.add(1), LossReduce.MEAN_BY_WEIGHT, 0.2))),
          entry(
              "regression",
              (sd, out, labels) ->
                  sd.loss()
                      .meanSquaredError(labels, out, null, LossReduce.SUM)
                      .mul(0.1)
                      .add(sd.loss().huberLoss(labels, out, null, 0.7))
                      .add(
                          sd.loss().absoluteDifference(labels, out, null, LossReduce.NONE).mean())),
          entry(
              "others",
              (sd, out, labels) ->
                  sd.loss()
                      .hingeLoss(labels, out, null)
                      .add(sd.loss().logLoss(labels, sd.nn().sigmoid(out)))
                      .add(sd.loss().l2Loss(out).mul(0.01))),
          entry(
              "one-hot",
              (sd, out, labels) ->
                  sd.oneHot(sd.constant(Nd4j.createFromArray(1)), 3).mul(out).add(labels).norm2()));

  private static Supplier<SameDiff> graph(String name) {
    Ops ops = OPS.getOrDefault(name, LOSSES.get(name));
    BiFunction<SDVariable, SDVariable, SDVariable> function =
        (x, y) -> ops.of(x.getSameDiff(), x, y);
    return () ->
        OPS.containsKey(name) ? SameDiffGraphs.withOp(function) : SameDiffGraphs.withLoss(function);
  }

  static Stream<String> cases() {
    return Stream.concat(OPS.keySet().stream(), LOSSES.keySet().stream());
  }

  @ParameterizedTest
  @MethodSource("cases")
  void opsMatchPlainFit(String name) {
    assertMatches(graph(name), Nets.vectors().subList(0, 1), 1, null);
  }

  @Test
  void modelsMatchPlainFitOnOneRankAndThree() {
    for (int ranks : List.of(1, 3)) {
      assertMatches(ShardedSameDiffTest::graph, Nets.vectors(), ranks, null);
      assertMatches(SameDiffGraphs::cnn, Nets.images().subList(0, 3), ranks, null);
      assertMatches(SameDiffGraphs::transformer, SameDiffGraphs.texts(), ranks, Averaging.ROWS);
    }
    assertMatches(
        () -> SameDiffGraphs.withLoss((out, labels) -> out.squaredDifference(labels).sum()),
        Nets.vectors(),
        3,
        null);
  }

  @Test
  void everyOpIsTried() {
    Set<String> untried = new HashSet<>(OpTable.names());
    Stream.concat(
            cases().map(name -> graph(name).get()),
            Stream.of(SameDiffGraphs.cnn(), SameDiffGraphs.transformer()))
        .forEach(sd -> Stream.of(sd.ops()).forEach(op -> untried.remove(op.opName())));
    assertThat(untried).isEmpty();
  }

  @Test
  void accumulatedStepsMatchThoseOnNd4jAndTheirCheckpointsMix(@TempDir Path folder) {
    Supplier<SameDiff> graph =
        () -> SameDiffGraphs.withLoss((out, labels) -> out.squaredDifference(labels).mean());
    Zero.spawn(
        2,
        rank -> {
          SameDiff stock = graph.get();
          SameDiff expected;
          try (ShardedSameDiff sharded =
              ShardedSameDiff.of(
                  stock, Nets.config(2).set("gradient_accumulation_steps", 2).build(), rank)) {
            assertThat(sharded.kernels()).isEqualTo("nd4j");
            sharded.saveCheckpoint(folder);
            stock.fit(Batches.deal(Nets.iterator(Nets.vectors()), rank), 1);
            expected = sharded.consolidate();
          }
          SameDiff sd = graph.get();
          try (ShardedSameDiff sharded =
              ShardedSameDiff.of(
                  sd, Lowered.config(3).set("gradient_accumulation_steps", 2).build(), rank)) {
            sharded.loadCheckpoint(folder);
            History history = sd.fit(Batches.deal(Nets.iterator(Nets.vectors()), rank), 1);
            assertThat(history.lossCurve().getLossValues().getDouble(0)).isPositive();
            assertSame(sharded.consolidate(), expected);
            assertThat(sd.getTrainingConfig().getIterationCount()).isEqualTo(2);
          }
        });
  }

  @Test
  void bf16StaysCloseAndEvaluates() {
    SameDiff plain = SameDiffGraphs.cnn();
    double loss = meanLoss(plain, Nets.images());
    Zero.spawn(
        1,
        rank -> {
          SameDiff sd = SameDiffGraphs.cnn();
          try (ShardedSameDiff _ =
              ShardedSameDiff.of(sd, Nets.config(3).set("bf16.enabled", true).build(), rank)) {
            Evaluation evaluation = new Evaluation();
            assertThat(
                    sd.fit(Nets.iterator(Nets.images()), 1)
                        .lossCurve()
                        .getLossValues()
                        .getDouble(0))
                .isCloseTo(loss, within(0.03));
            sd.evaluate(Nets.iterator(Nets.images()), "out", evaluation);
            assertThat(evaluation.getNumRowCounter()).isEqualTo(29);
            assertThatThrownBy(() -> sd.calculateGradients(Map.of(), "out"))
                .hasMessageContaining("calculateGradients");
          }
        });
  }

  @Test
  void everyOpInTheWayIsNamed() {
    SameDiff sd =
        SameDiffGraphs.withOp(
            (x, y) ->
                x.getSameDiff()
                    .math()
                    .sin("wave", x)
                    .add(x.getSameDiff().cumsum("running", y, false, false, 1)));
    assertThatThrownBy(
            () ->
                Zero.spawn(
                    1, rank -> ShardedSameDiff.of(sd, Lowered.config(0).build(), rank).close()))
        .hasMessageContainingAll("the op sin that makes wave", "the op cumsum that makes running");
  }

  private static void assertMatches(
      Supplier<SameDiff> graph, List<DataSet> batches, int ranks, Averaging averaging) {
    Zero.spawn(ranks, rank -> assertMatches(graph, batches, averaging, rank));
  }

  /** The plain graph is fitted last, once wrapping has mended ND4J. */
  static void assertMatches(
      Supplier<SameDiff> graph, List<DataSet> batches, Averaging averaging, Rank rank) {
    ZeroConfig config = Lowered.config(rank.count() == 1 ? 2 : 3).build();
    Map<String, INDArray> probe = Map.of("in", batches.getFirst().getFeatures());
    SameDiff sd = graph.get();
    String out = sd.hasVariable("out") ? "out" : "logits";
    try (ShardedSameDiff sharded =
        averaging == null
            ? ShardedSameDiff.of(sd, config, rank)
            : ShardedSameDiff.of(sd, averaging, config, rank)) {
      assertThat(sharded.kernels()).isEqualTo("zero4j");
      History history = sd.fit(Batches.split(Nets.iterator(batches), rank), 1);
      INDArray output = sd.outputSingle(probe, out);
      SameDiff whole = sharded.consolidate();
      if (rank.index() == 0) {
        SameDiff plain = graph.get();
        double loss = meanLoss(plain, batches);
        assertSame(whole, plain);
        assertThat(history.lossCurve().getLossValues().getDouble(0))
            .isCloseTo(loss, within(TOLERANCE * Math.max(1, loss)));
        assertThat(output.shape()).isEqualTo(plain.outputSingle(probe, out).shape());
        Lowered.assertClose("output", output, plain.outputSingle(probe, out), 10 * TOLERANCE);
      }
    }
  }

  /** Fits a plain graph, whose own history lacks a loss that no gradient needs. */
  private static double meanLoss(SameDiff plain, List<DataSet> batches) {
    double sum = 0;
    for (DataSet batch : batches) {
      Map<String, INDArray> arrays = Map.of("in", batch.getFeatures(), "labels", batch.getLabels());
      sum +=
          plain.outputSingle(arrays, plain.getLossVariables().getFirst()).sumNumber().doubleValue();
      plain.fit(batch);
    }
    return sum / batches.size();
  }

  private static void assertSame(SameDiff actual, SameDiff expected) {
    expected.variables().stream()
        .filter(each -> each.getVariableType() == VariableType.VARIABLE)
        .forEach(
            each ->
                Lowered.assertClose(
                    each.name(), actual.getArrForVarName(each.name()), each.getArr(), TOLERANCE));
  }
}
