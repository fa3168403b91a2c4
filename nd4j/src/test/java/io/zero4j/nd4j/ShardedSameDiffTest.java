package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.nd4j.autodiff.listeners.impl.ScoreListener;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.autodiff.samediff.VariableType;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMDataFormat;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMLayerConfig;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.weights.LSTMLayerWeights;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Sgd;

class ShardedSameDiffTest {
  static final List<String> VARIABLES = List.of("tied", "bias", "middle", "head");

  /** An autoencoder with tied weights, under a classifier. */
  private static SameDiff graph(
      BiFunction<SDVariable, SDVariable, SDVariable> loss, IUpdater updater) {
    Random random = new Random(5);
    SameDiff sd = SameDiff.create();
    SDVariable in = sd.placeHolder("in", DataType.FLOAT, -1, Nets.IN);
    SDVariable labels = sd.placeHolder("labels", DataType.FLOAT, -1, Nets.CLASSES);
    SDVariable tied = sd.var("tied", Nets.normal(random, Nets.IN, 30).muli(0.3));
    SDVariable hidden =
        sd.math().tanh(in.mmul(tied).add(sd.var("bias", Nets.normal(random, 30).muli(0.1))));
    hidden =
        sd.math()
            .tanh(hidden.mmul(sd.var("middle", Nets.normal(random, 30, 30).muli(0.2).dup('f'))));
    SDVariable logits =
        hidden
            .mmul(sd.transpose(tied))
            .mmul("logits", sd.var("head", Nets.normal(random, Nets.IN, Nets.CLASSES).muli(0.3)));
    sd.setLossVariables(loss.apply(logits, labels));
    sd.setTrainingConfig(
        TrainingConfig.builder()
            .updater(updater)
            .l1(1e-3)
            .weightDecay(1e-2, true)
            .dataSetFeatureMapping("in")
            .dataSetLabelMapping("labels")
            .build());
    return sd;
  }

  static SameDiff graph() {
    return graph(new Adam(1e-2));
  }

  static SameDiff graph(IUpdater updater) {
    return graph(
        (logits, labels) -> logits.getSameDiff().loss().softmaxCrossEntropy(labels, logits, null),
        updater);
  }

  static void assertSame(SameDiff actual, SameDiff expected) {
    VARIABLES.forEach(
        name -> assertClose(actual.getArrForVarName(name), expected.getArrForVarName(name)));
  }

  private static void fit(SameDiff sd, Rank rank) {
    sd.fit(Batches.split(Nets.iterator(Nets.vectors()), rank), 1);
  }

  @EveryLayout
  void tiedWeightsMatchPlainFit(int stage, int ranks) {
    SameDiff plain = graph();
    plain.fit(Nets.iterator(Nets.vectors()), 1);
    Zero.spawn(
        ranks,
        rank -> {
          SameDiff sd = graph();
          try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, Nets.stage(stage), rank)) {
            fit(sd, rank);
            assertSame(sharded.consolidate(), plain);
            assertThat(sd.getTrainingConfig().getIterationCount()).isEqualTo(5);
          }
        });
  }

  @Test
  void aSummedLossIsNotAveraged() {
    Supplier<SameDiff> graph =
        () ->
            graph(
                (logits, labels) -> logits.squaredDifference(labels).sum().mul(0.5), new Sgd(0.01));
    SameDiff plain = graph.get();
    plain.fit(Nets.iterator(Nets.vectors()), 1);
    Zero.spawn(
        3,
        rank -> {
          SameDiff sd = graph.get();
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, Nets.stage(2), rank)) {
            fit(sd, rank);
            assertSame(sd, plain);
          }
        });
  }

  private static void matchPlainFit(Supplier<SameDiff> graph, List<DataSet> data) {
    SameDiff plain = graph.get();
    plain.fit(Nets.iterator(data), 1);
    Zero.Body body =
        rank -> {
          SameDiff sd = graph.get();
          try (ShardedSameDiff _ = ShardedSameDiff.of(sd, Nets.stage(3), rank)) {
            sd.fit(Batches.split(Nets.iterator(data), rank), 1);
            plain.variables().stream()
                .filter(each -> each.getVariableType() == VariableType.VARIABLE)
                .forEach(each -> assertClose(sd.getArrForVarName(each.name()), each.getArr()));
          }
        };
    assertThat(Warnings.of(() -> Zero.spawn(2, body))).isEmpty();
  }

  private static SameDiff classifier(long[] shape, Function<SDVariable, SDVariable> logits) {
    SameDiff sd = SameDiff.create();
    SDVariable in = sd.placeHolder("in", DataType.FLOAT, shape);
    SDVariable labels = sd.placeHolder("labels", DataType.FLOAT, -1, Nets.CLASSES);
    sd.loss().softmaxCrossEntropy(labels, logits.apply(in), null);
    return trainable(sd);
  }

  private static SameDiff trainable(SameDiff sd) {
    sd.setTrainingConfig(
        TrainingConfig.builder()
            .updater(new Sgd(0.1))
            .dataSetFeatureMapping("in")
            .dataSetLabelMapping("labels")
            .build());
    return sd;
  }

  private static SDVariable weights(SameDiff sd, String name, long... shape) {
    return sd.var(name, Nets.normal(new Random(name.hashCode()), shape).muli(0.3));
  }

  private static SDVariable lstm(SDVariable in) {
    SameDiff sd = in.getSameDiff();
    LSTMLayerWeights weights =
        LSTMLayerWeights.builder()
            .weights(weights(sd, "w", 1, 4 * Nets.CLASSES))
            .rWeights(weights(sd, "r", Nets.CLASSES, 4 * Nets.CLASSES))
            .bias(weights(sd, "b", 4 * Nets.CLASSES))
            .build();
    LSTMLayerConfig config =
        LSTMLayerConfig.builder()
            .lstmdataformat(LSTMDataFormat.NTS)
            .retFullSequence(true)
            .retLastC(false)
            .retLastH(false)
            .build();
    return sd.rnn().lstmLayer(in.reshape(-1, Nets.IN, 1), weights, config)[0].mean(1);
  }

  @Test
  void aRecurrentLayerMatchesPlainFit() {
    matchPlainFit(
        () -> classifier(new long[] {-1, Nets.IN}, ShardedSameDiffTest::lstm), Nets.vectors());
  }

  @Test
  void aGraphThatMixesRowsIsRefusedWhereverBatchesAreSplit() {
    Supplier<SameDiff> graph =
        () ->
            classifier(
                new long[] {-1, Nets.IN},
                in ->
                    in.getSameDiff()
                        .nn()
                        .softmax(in, 0)
                        .mmul(weights(in.getSameDiff(), "w", Nets.IN, Nets.CLASSES)));
    BiConsumer<Integer, ZeroConfig> wrap =
        (ranks, config) ->
            Zero.spawn(ranks, rank -> ShardedSameDiff.of(graph.get(), config, rank).close());
    wrap.accept(1, Nets.stage(2));
    assertThatThrownBy(() -> wrap.accept(2, Nets.stage(2)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("op softmax", "mixes rows");
    assertThatThrownBy(() -> wrap.accept(1, Nets.config(2).accumulationSteps(2).build()))
        .hasMessageContaining("mixes rows");
  }

  @Test
  void theMeanOfAnUnreducedLossMatchesPlainFit() {
    BiFunction<SDVariable, SDVariable, SDVariable> loss =
        (logits, labels) ->
            logits.getSameDiff().loss().sparseSoftmaxCrossEntropy(logits, labels.argmax(1)).mean();
    matchPlainFit(() -> graph(loss, new Sgd(0.02)), Nets.vectors());
  }

  private static void meddle(SameDiff sd, BiConsumer<SDVariable, INDArray> set) {
    sd.setListeners(new ScoreListener(100));
    sd.getArrForVarName("bias").muli(2);
    set.accept(
        sd.getVariable("head"),
        Nd4j.ones(Nets.IN, Nets.CLASSES).muli(Nd4j.createFromArray(0.1f, 0.2f, -0.1f)));
  }

  @Test
  void updaterStateEditsAndOutputsCarryOver() {
    SameDiff plain = graph();
    plain.fit(Nets.iterator(Nets.vectors()), 1);
    // After training, a plain graph's setArray leaves its gradient function with another array.
    meddle(plain, (variable, values) -> variable.getArr().assign(values));
    plain.fit(Nets.iterator(Nets.vectors()), 1);
    Map<String, INDArray> input = Map.of("in", Nets.vectors().getFirst().getFeatures());
    INDArray logits = plain.outputSingle(input, "logits");
    plain.fit(Nets.iterator(Nets.vectors()), 1);
    Zero.spawn(
        2,
        rank -> {
          SameDiff sd = graph();
          sd.fit(Nets.iterator(Nets.vectors()), 1);
          SameDiff whole;
          try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, Nets.stage(3), rank)) {
            meddle(sd, SDVariable::setArray);
            fit(sd, rank);
            assertClose(sd.outputSingle(input, "logits"), logits);
            whole = sharded.consolidate(true);
          }
          assertThatThrownBy(() -> sd.outputSingle(input, "logits")).hasMessageContaining("closed");
          assertThatThrownBy(() -> sd.getArrForVarName("bias").sumNumber())
              .hasMessageContaining("closed");
          whole.fit(Nets.iterator(Nets.vectors()), 1);
          assertSame(whole, plain);
        });
  }
}
