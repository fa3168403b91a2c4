package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.CLASSES;
import static io.zero4j.nd4j.Nets.IN;
import static java.util.Map.entry;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Zero;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.graph.AttentionVertex;
import org.deeplearning4j.nn.conf.graph.rnn.DuplicateToTimeSeriesVertex;
import org.deeplearning4j.nn.conf.graph.rnn.LastTimeStepVertex;
import org.deeplearning4j.nn.conf.graph.rnn.ReverseTimeSeriesVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.GravesLSTM;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.RecurrentAttentionLayer;
import org.deeplearning4j.nn.conf.layers.RnnLossLayer;
import org.deeplearning4j.nn.conf.layers.SelfAttentionLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.conf.layers.recurrent.LastTimeStep;
import org.deeplearning4j.nn.conf.layers.recurrent.SimpleRnn;
import org.deeplearning4j.nn.conf.layers.recurrent.TimeDistributed;
import org.deeplearning4j.nn.conf.layers.util.MaskZeroLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.activations.impl.ActivationHardSigmoid;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Broadcast;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;
import org.nd4j.linalg.learning.config.RmsProp;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** The layers over time series on zero4j's kernels, against plain {@code fit}. */
@SuppressWarnings("deprecation")
class LoweredSequencesTest {
  private static final int STEPS = 5;

  record Case(Supplier<MultiLayerConfiguration> conf, Supplier<List<DataSet>> batches) {}

  static final Map<String, Case> CASES =
      Map.ofEntries(
          entry(
              "cells with gaps",
              new Case(
                  () ->
                      stack(
                          lstm()
                              .gateActivationFunction(new ActivationHardSigmoid())
                              .activation(Activation.SOFTSIGN)
                              .build(),
                          graves(),
                          simple(),
                          Nets.rnnOutput()),
                  () -> series(STEPS))),
          entry(
              "both ways",
              new Case(
                  () ->
                      stack(
                          new Bidirectional(lstm().build()),
                          new Bidirectional(Bidirectional.Mode.MUL, simple()),
                          new Bidirectional(Bidirectional.Mode.AVERAGE, graves()),
                          Nets.rnnOutput()),
                  () -> series(STEPS))),
          entry(
              "channels last",
              new Case(
                  LoweredSequencesTest::channelsLast,
                  () ->
                      map(
                          series(STEPS),
                          batch ->
                              new DataSet(
                                  batch.getFeatures().permute(0, 2, 1).dup('c'),
                                  firstLabels(batch),
                                  batch.getFeaturesMaskArray(),
                                  null)))),
          entry(
              "masked by value",
              new Case(
                  () ->
                      stack(
                          new MaskZeroLayer(lstm().nIn(IN).build(), 0),
                          new TimeDistributed(Nets.dense(CLASSES).build()),
                          new RnnLossLayer.Builder(LossFunction.MSE).build()),
                  () -> map(series(STEPS), LoweredSequencesTest::zeroPadded))),
          entry(
              "attention",
              new Case(
                  () ->
                      stack(
                          selfAttention(),
                          new RecurrentAttentionLayer.Builder()
                              .nOut(4)
                              .nHeads(2)
                              .projectInput(true)
                              .hasBias(true)
                              .build(),
                          Nets.rnnOutput()),
                  () -> series(STEPS))),
          entry(
              "attention without a mask",
              new Case(
                  () -> stack(selfAttention(), Nets.rnnOutput()),
                  () ->
                      map(
                          series(STEPS),
                          batch -> new DataSet(batch.getFeatures(), batch.getLabels())))),
          entry(
              "text generation",
              new Case(
                  LoweredSequencesTest::textGeneration,
                  () ->
                      map(
                          series(STEPS),
                          batch ->
                              new DataSet(
                                  batch.getLabels(), Nd4j.reverse(batch.getLabels().dup()))))),
          entry("truncated BPTT", new Case(LoweredSequencesTest::truncated, () -> series(STEPS))));

  static Set<String> cases() {
    return CASES.keySet();
  }

  @ParameterizedTest
  @MethodSource("cases")
  void aNetworkMatchesPlainFit(String name) {
    Lowered.assertMatchesPlainFit(CASES.get(name).conf.get(), CASES.get(name).batches.get());
  }

  @Test
  void theVerticesOfAnEncoderAndDecoderMatchPlainFit() {
    ComputationGraphConfiguration conf =
        defaults()
            .graphBuilder()
            .addInputs("in")
            .setInputTypes(InputType.recurrent(IN, STEPS))
            .addVertex("reversed", new ReverseTimeSeriesVertex("in"), "in")
            .addLayer("encoder", lstm().build(), "reversed")
            .addVertex("last", new LastTimeStepVertex("in"), "encoder")
            .addVertex("repeated", new DuplicateToTimeSeriesVertex("in"), "last")
            .addLayer("decoder", simple(), "repeated")
            .addVertex(
                "attention",
                new AttentionVertex.Builder()
                    .nInQueries(4)
                    .nInKeys(4)
                    .nInValues(IN)
                    .nOut(4)
                    .nHeads(2)
                    .projectInput(true)
                    .build(),
                "decoder",
                "encoder",
                "in")
            .addLayer("out", Nets.rnnOutput(), "attention")
            .setOutputs("out")
            .build();
    Lowered.assertMatchesPlainFit(conf, series(STEPS));
  }

  @Test
  void rowsWhoseSequencesHaveEndedStillCountInASegment() {
    List<DataSet> batches = List.of(series(STEPS).getFirst(), series(2).getLast());
    MultiLayerNetwork plain = Nets.plain(truncated());
    plain.fit(DataSet.merge(batches));
    Zero.spawn(
        2,
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(truncated(), Lowered.config(3).build(), rank)) {
            net.fit(batches.get(rank.index()).copy());
            Nets.assertClose(net.params(), plain.params());
          }
        });
  }

  @Test
  void timeStepsGoOnFromTheStateInTheLayers() {
    INDArray prompt = series(STEPS).getFirst().getFeatures();
    INDArray next = Nets.normal(new Random(1), prompt.size(0), IN);
    Function<MultiLayerNetwork, List<INDArray>> sample =
        net -> {
          List<INDArray> seen =
              new ArrayList<>(List.of(net.rnnTimeStep(prompt), net.rnnTimeStep(next)));
          seen.add(net.rnnGetPreviousState(1).get("prevMem"));
          net.rnnSetPreviousState(0, Map.of());
          seen.add(net.rnnTimeStep(next));
          net.rnnClearPreviousState();
          seen.add(net.rnnTimeStep(next.getRow(0, true)));
          return seen;
        };
    List<INDArray> expected = sample.apply(Nets.plain(truncated()));
    Zero.Body body =
        rank -> {
          try (ShardedNetwork net =
              ShardedNetwork.of(truncated(), Lowered.config(3).build(), rank)) {
            List<INDArray> actual = sample.apply(net);
            for (int i = 0; i < expected.size(); i++) {
              assertThat(actual.get(i).shape()).isEqualTo(expected.get(i).shape());
              Nets.assertClose(actual.get(i), expected.get(i));
            }
          }
        };
    assertThat(Warnings.of(() -> Zero.spawn(body)))
        .noneMatch(warning -> warning.contains("ND4J computes"));
  }

  @Test
  void whatIsInTheWayInsideAWrapperIsNamed() {
    MultiLayerConfiguration conf =
        stack(
            new Bidirectional(new SimpleRnn.Builder().nOut(4).hasLayerNorm(true).build()),
            Nets.rnnOutput());
    assertThatThrownBy(
            () ->
                Zero.spawn(
                    1, rank -> ShardedNetwork.of(conf, Lowered.config(0).build(), rank).close()))
        .hasMessageContaining(
            "layer 0 (Bidirectional), for the SimpleRnn inside it (its layer norm)");
  }

  /** Plain SGD, under which a gradient of the wrong size shows. */
  private static NeuralNetConfiguration.Builder defaults() {
    return Nets.defaults().updater(new Sgd(0.1)).l2(1e-2).biasInit(0.1);
  }

  private static MultiLayerConfiguration stack(Layer... layers) {
    return Nets.stack(defaults(), InputType.recurrent(IN, STEPS), layers);
  }

  private static LSTM.Builder lstm() {
    return new LSTM.Builder().nOut(4);
  }

  private static Layer graves() {
    return new GravesLSTM.Builder().nOut(3).build();
  }

  private static Layer simple() {
    return new SimpleRnn.Builder().nOut(4).build();
  }

  private static Layer selfAttention() {
    return new SelfAttentionLayer.Builder().nOut(6).nHeads(2).projectInput(true).build();
  }

  private static MultiLayerConfiguration channelsLast() {
    return Nets.stack(
        defaults(),
        InputType.recurrent(IN, STEPS, RNNFormat.NWC),
        new Bidirectional(Bidirectional.Mode.ADD, lstm().dataFormat(RNNFormat.NWC).build()),
        new LastTimeStep(lstm().dataFormat(RNNFormat.NWC).build()),
        Nets.output());
  }

  /** The zoo's TextGenerationLSTM, with fewer units and steps. */
  private static MultiLayerConfiguration textGeneration() {
    return Nets.defaults()
        .updater(new RmsProp(0.01))
        .l2(1e-3)
        .list(graves(), graves(), Nets.rnnOutput())
        .setInputType(InputType.recurrent(CLASSES))
        .backpropType(BackpropType.TruncatedBPTT)
        .tBPTTLength(3)
        .build();
  }

  private static MultiLayerConfiguration truncated() {
    return defaults()
        .list(graves(), lstm().build(), simple(), Nets.rnnOutput())
        .setInputType(InputType.recurrent(IN))
        .backpropType(BackpropType.TruncatedBPTT)
        .tBPTTLength(2)
        .build();
  }

  /** Batches of 5 and 2 rows, masked at random but for each row's second step. */
  private static List<DataSet> series(int steps) {
    Random random = new Random(steps);
    return Stream.of(5, 2)
        .map(
            rows -> {
              INDArray mask = Nd4j.zeros(rows, steps);
              INDArray labels = Nd4j.zeros(rows, CLASSES, steps);
              for (int i = 0; i < rows * steps; i++) {
                mask.putScalar(
                    i / steps, i % steps, i % steps == 1 || random.nextInt(3) > 0 ? 1 : 0);
                labels.putScalar(i / steps, random.nextInt(CLASSES), i % steps, 1);
              }
              return new DataSet(Nets.normal(random, rows, IN, steps), labels, mask, mask.dup());
            })
        .toList();
  }

  private static List<DataSet> map(List<DataSet> batches, UnaryOperator<DataSet> change) {
    return batches.stream().map(change).toList();
  }

  private static INDArray firstLabels(DataSet batch) {
    return batch
        .getLabels()
        .get(NDArrayIndex.all(), NDArrayIndex.all(), NDArrayIndex.point(0))
        .dup('c');
  }

  private static DataSet zeroPadded(DataSet batch) {
    INDArray features = batch.getFeatures();
    return new DataSet(
        Broadcast.mul(features, batch.getFeaturesMaskArray(), features, 0, 2),
        batch.getLabels(),
        null,
        batch.getLabelsMaskArray());
  }
}
