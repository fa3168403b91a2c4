package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.engine.Zero;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex;
import org.deeplearning4j.nn.conf.graph.L2NormalizeVertex;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.graph.ScaleVertex;
import org.deeplearning4j.nn.conf.graph.ShiftVertex;
import org.deeplearning4j.nn.conf.graph.SubsetVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.CenterLossOutputLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingSequenceLayer;
import org.deeplearning4j.nn.conf.layers.LossLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.conf.layers.variational.VariationalAutoencoder;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.weights.WeightInit;
import org.junit.jupiter.api.Test;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.activations.IActivation;
import org.nd4j.linalg.activations.impl.ActivationELU;
import org.nd4j.linalg.activations.impl.ActivationReLU;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.ILossFunction;
import org.nd4j.linalg.lossfunctions.impl.LossBinaryXENT;
import org.nd4j.linalg.lossfunctions.impl.LossCosineProximity;
import org.nd4j.linalg.lossfunctions.impl.LossHinge;
import org.nd4j.linalg.lossfunctions.impl.LossKLD;
import org.nd4j.linalg.lossfunctions.impl.LossL1;
import org.nd4j.linalg.lossfunctions.impl.LossL2;
import org.nd4j.linalg.lossfunctions.impl.LossMAE;
import org.nd4j.linalg.lossfunctions.impl.LossMAPE;
import org.nd4j.linalg.lossfunctions.impl.LossMCXENT;
import org.nd4j.linalg.lossfunctions.impl.LossMSE;
import org.nd4j.linalg.lossfunctions.impl.LossMSLE;
import org.nd4j.linalg.lossfunctions.impl.LossNegativeLogLikelihood;
import org.nd4j.linalg.lossfunctions.impl.LossPoisson;
import org.nd4j.linalg.lossfunctions.impl.LossSparseMCXENT;
import org.nd4j.linalg.lossfunctions.impl.LossSquaredHinge;
import org.nd4j.linalg.lossfunctions.impl.LossWasserstein;

/** Each lowering of layers over rows, against plain DL4J. */
class LoweredLayersTest {
  private static final double TOLERANCE = 2e-5;

  private static NeuralNetConfiguration.Builder sgd() {
    return Nets.defaults().updater(new Sgd(0.1));
  }

  private static ComputationGraphConfiguration.GraphBuilder graph() {
    return sgd()
        .graphBuilder()
        .addInputs("in")
        .setInputTypes(InputType.feedForward(Nets.IN))
        .validateOutputLayerConfig(false);
  }

  @Test
  void imagesAndMaskedSeriesPassThroughPreprocessors() {
    Lowered.assertMatchesPlainFit(
        Nets.stack(
            Nets.defaults().l1(1e-3).l2(1e-2),
            InputType.convolutional(6, 6, 2),
            Nets.dense(4).hasBias(false).build(),
            Nets.output()),
        Nets.images());
    Lowered.assertMatchesPlainFit(
        Nets.recurrent(Nets.defaults(), Nets.dense(4).build()), Nets.sequences());
  }

  @Test
  void everyActivation() {
    List<IActivation> all =
        new ArrayList<>(
            List.of(
                new ActivationReLU(0.5, null, null),
                new ActivationReLU(null, null, 0.2),
                new ActivationELU(0.5)));
    Arrays.stream(Activation.values())
        .filter(each -> each != Activation.RRELU)
        .forEach(each -> all.add(each.getActivationFunction()));
    var graph =
        graph().addLayer("wide", Nets.dense(6).activation(Activation.IDENTITY).build(), "in");
    String[] names =
        IntStream.range(0, all.size()).mapToObj(index -> "a" + index).toArray(String[]::new);
    for (int i = 0; i < names.length; i++) {
      // DL4J's layer overwrites its input, so each gets a copy.
      graph.addVertex("for " + names[i], new ScaleVertex(2), "wide");
      graph.addLayer(
          names[i],
          new ActivationLayer.Builder().activation(all.get(i)).build(),
          "for " + names[i]);
    }
    graph
        .addVertex("all", new MergeVertex(), names)
        .addVertex("small", new ScaleVertex(0.1), "all")
        .addLayer("out", Nets.output(), "small");
    Lowered.assertMatchesPlainFit(graph.setOutputs("out").build(), Nets.vectors().subList(0, 2));
  }

  @Test
  void everyLossWithMasksAndWeights() {
    INDArray weights = Nd4j.create(new float[] {0.5f, 2, 1});
    List<ILossFunction> losses =
        List.of(
            new LossMCXENT(weights),
            new LossNegativeLogLikelihood(),
            new LossKLD(),
            new LossCosineProximity(),
            new LossL2(weights),
            new LossMCXENT(),
            new LossBinaryXENT(weights),
            new LossMSE(),
            new LossL1(),
            new LossMAE(weights),
            new LossMAPE(),
            new LossMSLE(),
            new LossHinge(),
            new LossSquaredHinge(),
            new LossPoisson(),
            new LossWasserstein(),
            new LossSparseMCXENT());
    int softmaxes = 5;
    String[] names =
        IntStream.range(0, losses.size()).mapToObj(index -> "out" + index).toArray(String[]::new);
    var graph =
        graph().addLayer("stem", Nets.dense(Nets.CLASSES).updater(new Sgd(0.001)).build(), "in");
    for (int i = 0; i < names.length; i++) {
      Activation activation =
          i < softmaxes || i == names.length - 1 ? Activation.SOFTMAX : Activation.SIGMOID;
      graph.addVertex("for " + names[i], new ScaleVertex(1), "stem");
      graph.addLayer(
          names[i],
          i == 1
              ? new LossLayer.Builder(losses.get(i)).activation(activation).build()
              : new OutputLayer.Builder(losses.get(i))
                  .activation(activation)
                  .nOut(Nets.CLASSES)
                  .build(),
          "for " + names[i]);
    }
    Random random = new Random(3);
    List<MultiDataSet> batches = new ArrayList<>();
    for (int rows : new int[] {9, 7}) {
      INDArray[] labels = new INDArray[names.length];
      INDArray[] masks = new INDArray[names.length];
      for (int i = 0; i < names.length; i++) {
        boolean sparse = i == names.length - 1;
        labels[i] =
            draw(
                random,
                rows,
                sparse ? 1 : Nets.CLASSES,
                sparse ? new float[] {0, 1, 2} : new float[] {0.25f, 0.5f, 1});
        boolean eachOutput =
            i >= softmaxes && !sparse && !(losses.get(i) instanceof LossWasserstein) && rows == 7;
        masks[i] = draw(random, rows, eachOutput ? Nets.CLASSES : 1, new float[] {0, 0.5f, 1});
      }
      batches.add(
          new org.nd4j.linalg.dataset.MultiDataSet(
              new INDArray[] {Nets.normal(random, rows, Nets.IN)}, labels, null, masks));
    }
    Lowered.assertGraphMatchesPlainFit(graph.setOutputs(names).build(), batches, TOLERANCE);
  }

  private static INDArray draw(Random random, int rows, int width, float[] choices) {
    float[] values = new float[rows * width];
    for (int i = 0; i < values.length; i++) {
      values[i] = choices[random.nextInt(choices.length)];
    }
    return Nd4j.create(values, new long[] {rows, width}, 'c');
  }

  @Test
  void centresFollowTheirClassesOnOneRank() {
    MultiLayerConfiguration conf =
        Nets.flat(
            sgd(),
            Nets.dense(4).build(),
            new CenterLossOutputLayer.Builder()
                .alpha(0.6)
                .lambda(0.2)
                .activation(Activation.SOFTMAX)
                .nOut(Nets.CLASSES)
                .build());
    MultiLayerNetwork plain = Nets.plain(conf);
    plain.fit(Nets.iterator(Nets.vectors()));
    Zero.spawn(
        rank -> {
          try (ShardedNetwork net = ShardedNetwork.of(conf, Lowered.config(3).build(), rank)) {
            net.fit(Nets.iterator(Nets.vectors()));
            Nets.assertClose(net.params(), plain.params());
            assertThat(net.score()).isCloseTo(plain.score(), within(TOLERANCE));
          }
        });
  }

  @Test
  void everyVertex() {
    var graph =
        graph()
            .addLayer("a", Nets.dense(4).build(), "in")
            .addLayer("b", Nets.dense(4).build(), "in");
    List<String> names = new ArrayList<>(List.of("subset", "shift", "unit", "frozen"));
    for (ElementWiseVertex.Op op : ElementWiseVertex.Op.values()) {
      graph.addVertex(op.name(), new ElementWiseVertex(op), "a", "b");
      names.add(op.name());
    }
    graph
        .addVertex("subset", new SubsetVertex(1, 2), "a")
        .addVertex("shift", new ShiftVertex(0.3), "b")
        .addVertex("unit", new L2NormalizeVertex(), "a")
        .addLayer(
            "frozen",
            new FrozenLayerWithBackprop(
                Nets.dense(3)
                    .nIn(4)
                    .activation(Activation.TANH)
                    .weightInit(WeightInit.XAVIER)
                    .build()),
            "b")
        .addLayer("out", Nets.output(), names.toArray(String[]::new));
    Lowered.assertMatchesPlainFit(graph.setOutputs("out").build(), Nets.vectors().subList(0, 3));
  }

  @Test
  void embeddingsAndAnAutoencoder() {
    Lowered.assertMatchesPlainFit(
        sgd()
            .l2(1e-2)
            .list(
                new EmbeddingLayer.Builder().nIn(23).nOut(9).hasBias(true).build(),
                new VariationalAutoencoder.Builder()
                    .encoderLayerSizes(5, 4)
                    .decoderLayerSizes(3)
                    .nOut(1)
                    .pzxActivationFunction(Activation.SIGMOID)
                    .build(),
                Nets.output())
            .setInputType(InputType.feedForward(23))
            .build(),
        Nets.tokens());
    Random random = new Random(5);
    List<DataSet> sentences =
        Nets.sequences().stream()
            .map(
                each ->
                    new DataSet(
                        draw(random, each.numExamples(), Nets.TIME, new float[] {0, 3, 6}),
                        each.getLabels(),
                        each.getFeaturesMaskArray(),
                        each.getLabelsMaskArray()))
            .toList();
    Lowered.assertMatchesPlainFit(
        sgd()
            .list(
                new EmbeddingSequenceLayer.Builder().nIn(7).nOut(5).build(),
                new RnnOutputLayer.Builder()
                    .dataFormat(RNNFormat.NCW)
                    .nIn(5)
                    .nOut(Nets.CLASSES)
                    .activation(Activation.SOFTMAX)
                    .build())
            .build(),
        sentences);
  }
}
