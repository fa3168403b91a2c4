package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.samediff.lower.OpTable;
import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.BinaryOperator;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.autodiff.listeners.At;
import org.nd4j.autodiff.listeners.BaseListener;
import org.nd4j.autodiff.listeners.Listener;
import org.nd4j.autodiff.listeners.Loss;
import org.nd4j.autodiff.listeners.Operation;
import org.nd4j.autodiff.listeners.records.History;
import org.nd4j.autodiff.loss.LossReduce;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.VariableType;
import org.nd4j.evaluation.classification.Evaluation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.buffer.factory.DataBufferFactory;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.Conv2DConfig;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.PaddingMode;
import org.nd4j.linalg.cpu.nativecpu.buffer.DefaultDataBufferFactory;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/** SameDiff graphs on zero4j's kernels, against plain {@code fit}. */
class LoweredSameDiffTest {
  private static final double TOLERANCE = 2e-5;

  @ParameterizedTest
  @MethodSource("io.zero4j.nd4j.SameDiffOps#cases")
  void opsMatchPlainFit(String name) {
    assertMatches(SameDiffOps.graph(name), Nets.vectors().subList(0, 1), 1, null);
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
            SameDiffOps.cases().map(name -> SameDiffOps.graph(name).get()),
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
            sd.outputSingle(Map.of("in", Nd4j.zeros(1, Nets.IN)), "out");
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
            float first =
                sd.outputSingle(Map.of("in", Nets.images().getFirst().getFeatures()), "out")
                    .getFloat(0);
            assertThat(Float.floatToIntBits(first) & 0xffff)
                .as("the bits that bf16 lacks")
                .isZero();
            assertThatThrownBy(() -> sd.calculateGradients(Map.of(), "out"))
                .hasMessageContaining("calculateGradients");
          }
        });
  }

  @Test
  void listenersHearLossesAndValidationAndABadBatchChangesNothing() {
    Zero.spawn(
        1,
        rank -> {
          SameDiff sd =
              SameDiffGraphs.withLoss((out, labels) -> out.squaredDifference(labels).mean());
          sd.getTrainingConfig().setValidationEvaluations(Map.of("out", List.of(new Evaluation())));
          sd.getTrainingConfig().setValidationEvaluationLabels(Map.of("out", 0));
          List<Double> heard = new ArrayList<>();
          Listener listener =
              new BaseListener() {
                @Override
                public boolean isActive(Operation operation) {
                  return operation == Operation.TRAINING;
                }

                @Override
                public void iterationDone(SameDiff graph, At at, MultiDataSet batch, Loss loss) {
                  heard.add(loss.totalLoss());
                }
              };
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, Lowered.config(0).build(), rank)) {
            assertThatThrownBy(
                    () ->
                        sd.fit(
                            new DataSet(Nd4j.zeros(2, Nets.IN + 1), Nd4j.zeros(2, Nets.CLASSES))))
                .hasMessageContaining("the placeholder in has the shape [-1, 5], not [2, 6]");
            History history =
                sd.fit(
                    Nets.iterator(Nets.vectors()), 1, Nets.iterator(Nets.vectors()), 1, listener);
            assertThat(heard).hasSize(5).allMatch(loss -> loss > 0);
            assertThat(sd.getTrainingConfig().getIterationCount()).isEqualTo(5);
            assertThat(
                    history
                        .finalValidationEvaluations()
                        .<Evaluation>evaluation("out")
                        .getNumRowCounter())
                .isEqualTo(29);
          }
        });
  }

  @Test
  void theManualListsTheOps() throws IOException {
    assertThat(Files.readString(Path.of("../docs/wrappers.md")).replace('\n', ' '))
        .contains(String.join(", ", OpTable.names()));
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

  @Test
  void whatNd4jComputesOtherwiseOrNotAtAllIsRefused() {
    assertRefused(
        (x, y) -> y.mul(x.castTo(DataType.INT32).div(2).castTo(DataType.FLOAT)),
        "a quotient of integers");
    assertRefused(
        (x, y) -> y.mul(x.castTo(DataType.UINT8).castTo(DataType.FLOAT)), "a result in UBYTE");
    assertRefused(
        (x, y) -> convolved(x, y.mean().reshape(1, 1, 1, 1), 1, 3), "crops the image: use VALID");
    assertRefused(
        (x, y) -> convolved(x, y.mean().reshape(1, 1, 1, 1), 2, 1),
        "a filter of size 1 under a config of 2");
    assertRefused(
        (x, y) ->
            x.getSameDiff().loss().meanSquaredError(x, y, x.getSameDiff().constant(Nd4j.ones(3))),
        "for the losses");
  }

  private static SDVariable convolved(SDVariable x, SDVariable filter, int kernel, int stride) {
    Conv2DConfig config =
        Conv2DConfig.builder().kH(1).kW(kernel).sW(stride).paddingMode(PaddingMode.SAME).build();
    return x.getSameDiff().cnn().conv2d(x.reshape(-1, 1, 2, 3), filter, config);
  }

  private static void assertRefused(BinaryOperator<SDVariable> op, String reason) {
    onOneRank(
        SameDiffGraphs.withOp(op),
        sd ->
            assertThatThrownBy(() -> sd.fit(Nets.vectors().getFirst()))
                .hasMessageContaining(reason));
  }

  private static void onOneRank(SameDiff sd, Consumer<SameDiff> use) {
    Zero.spawn(
        1,
        rank -> {
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, Lowered.config(0).build(), rank)) {
            use.accept(sd);
          }
        });
  }

  @Test
  void bf16TellsLargeIdsApart() {
    SameDiff sd = SameDiffGraphs.withOp(SDVariable::mul);
    SDVariable ids = sd.getVariable("in").castTo(DataType.INT32);
    ids.gt(1000).castTo(DataType.FLOAT).add("flags", ids.neq(1002).castTo(DataType.FLOAT).mul(2));
    INDArray in = Nd4j.createFromArray(999f, 1000.5f, 1001, 1002, 1003).reshape(1, -1);
    Zero.spawn(
        1,
        rank -> {
          try (ShardedSameDiff _ =
              ShardedSameDiff.of(sd, Nets.config(0).set("bf16.enabled", true).build(), rank)) {
            assertThat(sd.outputSingle(Map.of("in", in), "flags").toFloatVector())
                .containsExactly(2, 2, 3, 1, 3);
          }
        });
  }

  @Test
  void unreducedCrossEntropyIsAColumn() {
    Supplier<SameDiff> graph =
        () ->
            SameDiffGraphs.withLoss(
                (out, labels) ->
                    out.getSameDiff()
                        .loss()
                        .softmaxCrossEntropy("each", labels, out, null, LossReduce.NONE, 0));
    DataSet batch = Nets.vectors().getFirst();
    Map<String, INDArray> arrays = Map.of("in", batch.getFeatures(), "labels", batch.getLabels());
    INDArray expected = graph.get().outputSingle(arrays, "each");
    onOneRank(
        graph.get(),
        sd -> {
          INDArray losses = sd.outputSingle(arrays, "each");
          assertThat(losses.shape()).isEqualTo(expected.shape());
          Lowered.assertClose("losses", losses, expected, TOLERANCE);
        });
  }

  @Test
  void nd4jKeepsItsOwnFactoryOfBuffers() throws ReflectiveOperationException {
    // Another test may have put the check of ND4J's route there.
    Field installed = Nd4j.class.getDeclaredField("DATA_BUFFER_FACTORY_INSTANCE");
    installed.setAccessible(true);
    DataBufferFactory before = Nd4j.getDataBufferFactory();
    DataBufferFactory stock = new DefaultDataBufferFactory();
    installed.set(null, stock);
    try {
      assertMatches(ShardedSameDiffTest::graph, Nets.vectors().subList(0, 1), 1, null);
      assertThat(Nd4j.getDataBufferFactory()).isSameAs(stock);
    } finally {
      installed.set(null, before);
    }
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
    plain.createGradFunction();
    double sum = 0;
    for (DataSet batch : batches) {
      Map<String, INDArray> arrays = Map.of("in", batch.getFeatures(), "labels", batch.getLabels());
      sum +=
          plain
              .getFunction("grad")
              .outputSingle(arrays, plain.getLossVariables().getFirst())
              .sumNumber()
              .doubleValue();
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
