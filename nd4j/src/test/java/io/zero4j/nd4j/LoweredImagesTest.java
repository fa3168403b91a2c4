package io.zero4j.nd4j;

import static java.util.Map.entry;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.Rank;
import io.zero4j.engine.Zero;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.deeplearning4j.nn.conf.CNN2DFormat;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.Convolution1DLayer;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.Deconvolution2D;
import org.deeplearning4j.nn.conf.layers.DepthwiseConvolution2D;
import org.deeplearning4j.nn.conf.layers.GlobalPoolingLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.LocalResponseNormalization;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.SeparableConvolution2D;
import org.deeplearning4j.nn.conf.layers.SpaceToDepthLayer;
import org.deeplearning4j.nn.conf.layers.Subsampling1DLayer;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.conf.layers.Upsampling1D;
import org.deeplearning4j.nn.conf.layers.Upsampling2D;
import org.deeplearning4j.nn.conf.layers.ZeroPadding1DLayer;
import org.deeplearning4j.nn.conf.layers.ZeroPaddingLayer;
import org.deeplearning4j.nn.conf.layers.convolutional.Cropping1D;
import org.deeplearning4j.nn.conf.layers.convolutional.Cropping2D;
import org.deeplearning4j.nn.conf.layers.objdetect.Yolo2OutputLayer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.impl.LossMCXENT;

/** Each layer over images or their sequences, lowered, against plain {@code fit}. */
class LoweredImagesTest {
  private static final InputType IMAGE = InputType.convolutional(6, 6, 2);

  private static final Map<String, Supplier<List<Layer>>> OVER_IMAGES =
      Map.ofEntries(
          entry(
              "windows",
              () ->
                  List.of(
                      convolution(3, 2)
                          .stride(1, 2)
                          .padding(2, 1)
                          .activation(Activation.LEAKYRELU)
                          .build(),
                      convolution(2, 2)
                          .dilation(2, 1)
                          .convolutionMode(ConvolutionMode.Same)
                          .hasBias(false)
                          .build(),
                      convolution(1, 1).activation(Activation.RELU).build(),
                      convolution(3, 3)
                          .stride(2, 2)
                          .convolutionMode(ConvolutionMode.Same)
                          .build())),
          entry(
              "groups",
              () ->
                  List.of(
                      new DepthwiseConvolution2D.Builder(3, 2).depthMultiplier(2).build(),
                      new SeparableConvolution2D.Builder(2, 3)
                          .depthMultiplier(3)
                          .nOut(5)
                          .convolutionMode(ConvolutionMode.Same)
                          .build())),
          entry(
              "deconvolutions",
              () ->
                  List.of(
                      convolution(3, 3).build(),
                      new Deconvolution2D.Builder(3, 2).stride(2, 1).padding(1, 0).nOut(4).build(),
                      new Deconvolution2D.Builder(3, 3)
                          .stride(1, 2)
                          .convolutionMode(ConvolutionMode.Same)
                          .nOut(2)
                          .build())),
          entry(
              "pooling",
              () ->
                  List.of(
                      convolution(1, 1).build(),
                      pooling(PoolingType.MAX).padding(1, 1).build(),
                      pooling(PoolingType.AVG).convolutionMode(ConvolutionMode.Same).build(),
                      pooling(PoolingType.AVG)
                          .padding(1, 1)
                          .avgPoolIncludePadInDivisor(true)
                          .build(),
                      pooling(PoolingType.AVG)
                          .padding(1, 1)
                          .avgPoolIncludePadInDivisor(false)
                          .build(),
                      pooling(PoolingType.PNORM).pnorm(3).stride(2, 2).build(),
                      new GlobalPoolingLayer.Builder(PoolingType.AVG).build())),
          entry(
              "reshaping",
              () ->
                  List.of(
                      convolution(3, 3).build(),
                      new ZeroPaddingLayer(1, 0, 2, 1),
                      new Upsampling2D.Builder(2).build(),
                      new Cropping2D(1, 3, 0, 2),
                      new SpaceToDepthLayer.Builder(2).build())),
          entry(
              "norms",
              () ->
                  List.of(
                      convolution(3, 3).nOut(6).build(),
                      new LocalResponseNormalization.Builder().alpha(0.3).n(3).build(),
                      new BatchNormalization.Builder().decay(0.7).build(),
                      new ActivationLayer(Activation.LEAKYRELU),
                      new BatchNormalization.Builder().lockGammaBeta(true).useLogStd(false).build(),
                      Nets.dense(4).build(),
                      new BatchNormalization.Builder().eps(0.01).build())));

  private static ConvolutionLayer.Builder convolution(int height, int width) {
    return new ConvolutionLayer.Builder(height, width).nOut(3);
  }

  private static SubsamplingLayer.Builder pooling(PoolingType type) {
    return new SubsamplingLayer.Builder(type).kernelSize(3, 2).stride(1, 1);
  }

  /** An adaptive updater would blow up the noise in the gradient of a bias before batch norm. */
  private static NeuralNetConfiguration.Builder defaults() {
    return Nets.defaults().updater(new Sgd(0.1));
  }

  private static MultiLayerConfiguration classifier(InputType input, List<Layer> layers) {
    return Nets.stack(
        defaults(),
        input,
        Stream.concat(layers.stream(), Stream.of(Nets.output())).toArray(Layer[]::new));
  }

  static Set<String> overImages() {
    return OVER_IMAGES.keySet();
  }

  @ParameterizedTest
  @MethodSource
  void overImages(String name) {
    Lowered.assertMatchesPlainFit(classifier(IMAGE, OVER_IMAGES.get(name).get()), Nets.images());
  }

  @Test
  void channelsMayComeLast() {
    List<Layer> layers =
        List.of(
            convolution(3, 2).build(),
            new BatchNormalization.Builder().build(),
            pooling(PoolingType.MAX).build(),
            new GlobalPoolingLayer.Builder(PoolingType.MAX).build());
    Lowered.assertMatchesPlainFit(
        classifier(InputType.convolutional(6, 6, 2, CNN2DFormat.NHWC), layers),
        Nets.images().stream()
            .map(
                batch ->
                    new DataSet(
                        batch.getFeatures().permute(0, 2, 3, 1).dup('c'), batch.getLabels()))
            .toList());
  }

  static ComputationGraphConfiguration residualBlock() {
    return defaults()
        .convolutionMode(ConvolutionMode.Same)
        .graphBuilder()
        .addInputs("image")
        .setInputTypes(IMAGE)
        .appendLayer("stem", convolution(3, 3).activation(Activation.RELU).build())
        .appendLayer(
            "branch", convolution(3, 3).activation(Activation.IDENTITY).hasBias(false).build())
        .appendLayer("norm", new BatchNormalization.Builder().build())
        .addVertex("sum", new ElementWiseVertex(ElementWiseVertex.Op.Add), "norm", "stem")
        .addLayer("relu", new ActivationLayer(Activation.RELU), "sum")
        .appendLayer("pool", pooling(PoolingType.MAX).stride(2, 2).build())
        .appendLayer("classes", Nets.output())
        .setOutputs("classes")
        .build();
  }

  @Test
  void aResidualBlockIsFused() {
    Lowered.assertMatchesPlainFit(residualBlock(), Nets.images());
  }

  @Test
  void rowsThatFillUpABatchOfOneDoNotOverflow() {
    Layer[] layers = new Layer[21];
    Arrays.setAll(layers, i -> i < 20 ? new BatchNormalization.Builder().build() : Nets.output());
    DataSet full = Nets.vectors().getFirst();
    try (Rank rank = Zero.joinOnCpu();
        ShardedNetwork net =
            ShardedNetwork.of(Nets.flat(defaults(), layers), Lowered.config(0).build(), rank)) {
      net.fit(full);
      INDArray before = net.params();
      net.fit(full.get(0));
      assertThat(net.params().distance2(before))
          .as("the step, which must not be skipped")
          .isBetween(1e-3, 1e3);
    }
  }

  /** The sequences' features and masks, with the classes of their first steps. */
  private static List<DataSet> sequences(boolean masked) {
    return Nets.sequences().stream()
        .map(
            batch ->
                new DataSet(
                    batch.getFeatures(),
                    batch.getLabels().tensorAlongDimension(0, 0, 1).dup('c'),
                    masked ? batch.getFeaturesMaskArray() : null,
                    null))
        .toList();
  }

  private static Layer overSteps(int kernel, ConvolutionMode mode) {
    return new Convolution1DLayer.Builder(kernel).convolutionMode(mode).nOut(3).build();
  }

  @ParameterizedTest
  @EnumSource
  void overMaskedSequences(PoolingType type) {
    List<Layer> layers =
        List.of(
            overSteps(3, ConvolutionMode.Same),
            overSteps(
                2, type == PoolingType.MAX ? ConvolutionMode.Causal : ConvolutionMode.Truncate),
            new Subsampling1DLayer.Builder(PoolingType.AVG).kernelSize(2).stride(1).build(),
            new GlobalPoolingLayer.Builder(type).build());
    Lowered.assertMatchesPlainFit(
        classifier(InputType.recurrent(Nets.IN, Nets.TIME), layers), sequences(true));
  }

  /** Images of a word in each column, with a mask over the columns. */
  private static List<DataSet> sentences() {
    Random random = new Random(2);
    List<DataSet> batches = Nets.vectors();
    for (DataSet each : batches) {
      int rows = each.numExamples();
      each.setFeatures(Nets.normal(random, rows, 1, 3, 24));
      each.setFeaturesMaskArray(RandomJob.lengths(rows, 24, random).reshape(rows, 1, 1, 24));
    }
    return batches;
  }

  @ParameterizedTest
  @EnumSource(names = {"MAX", "AVG"})
  void windowsPoolAMaskOverImages(PoolingType type) {
    List<Layer> layers =
        List.of(
            new ConvolutionLayer.Builder(3, 3).nOut(4).build(),
            new SubsamplingLayer.Builder(PoolingType.AVG).kernelSize(1, 2).stride(1, 2).build(),
            new GlobalPoolingLayer.Builder(type).build());
    Lowered.assertMatchesPlainFit(
        classifier(InputType.convolutional(3, 24, 1), layers), sentences());
  }

  @Test
  void noOtherLayerMistakesAMaskOverImages() {
    MultiLayerConfiguration conf =
        classifier(
            InputType.convolutional(3, 24, 1),
            List.of(
                new ConvolutionLayer.Builder(3, 3).nOut(4).build(),
                new BatchNormalization.Builder().build(),
                new GlobalPoolingLayer.Builder(PoolingType.MAX).build()));
    Zero.Body body =
        rank ->
            ShardedNetwork.of(conf, Lowered.config(0).build(), rank).fit(sentences().getFirst());
    assertThatThrownBy(() -> Zero.spawn(1, body))
        .hasMessageContainingAll("layer 1", "a mask over images");
  }

  @Test
  void sequencesAreReshaped() {
    List<Layer> layers =
        List.of(
            overSteps(2, ConvolutionMode.Truncate),
            new ZeroPadding1DLayer(2, 1),
            new Upsampling1D.Builder(2).build(),
            new Cropping1D(3, 1),
            new GlobalPoolingLayer.Builder(PoolingType.AVG).build());
    Lowered.assertMatchesPlainFit(
        classifier(InputType.recurrent(Nets.IN, Nets.TIME), layers), sequences(false));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void yolo(boolean crossEntropy) {
    Yolo2OutputLayer.Builder output =
        new Yolo2OutputLayer.Builder()
            .boundingBoxPriors(Nd4j.create(new float[][] {{0.5f, 1}, {2, 1.5f}}));
    if (crossEntropy) {
      output.lossClassPredictions(new LossMCXENT());
    }
    Random random = new Random(1);
    Lowered.assertMatchesPlainFit(
        Nets.stack(
            defaults().updater(new Sgd(0.01)),
            IMAGE,
            convolution(4, 4).nOut(14).activation(Activation.IDENTITY).build(),
            output.build()),
        Nets.images().stream()
            .map(
                batch ->
                    new DataSet(
                        batch.getFeatures(), ZooModels.objects(random, batch.numExamples(), 3)))
            .toList());
  }
}
