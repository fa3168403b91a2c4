package io.zero4j.nd4j;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.Set;
import net.jqwik.api.EdgeCasesMode;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.conf.layers.BaseOutputLayer;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.conf.layers.ZeroPaddingLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.conf.layers.recurrent.SimpleRnn;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/**
 * Random networks over rows, images and masked series end, lowered, where plain {@code fit} does.
 */
class RandomLoweringsTest {
  /**
   * RReLU draws random numbers, a cube diverges, and DL4J takes a softmax over other axes by
   * format.
   */
  private static final List<Activation> HIDDEN =
      Arrays.stream(Activation.values())
          .filter(
              each -> !Set.of(Activation.RRELU, Activation.CUBE, Activation.SOFTMAX).contains(each))
          .toList();

  private static final List<LossFunction> OF_SOFTMAX =
      List.of(
          LossFunction.MCXENT,
          LossFunction.KL_DIVERGENCE,
          LossFunction.MSE,
          LossFunction.COSINE_PROXIMITY);
  private static final List<LossFunction> OF_SIGMOID =
      List.of(
          LossFunction.XENT,
          LossFunction.L2,
          LossFunction.MEAN_ABSOLUTE_ERROR,
          LossFunction.MEAN_SQUARED_LOGARITHMIC_ERROR,
          LossFunction.SQUARED_HINGE,
          LossFunction.POISSON);

  @Property(tries = 12, seed = "18", shrinking = ShrinkingMode.OFF, edgeCases = EdgeCasesMode.NONE)
  void anyNetworkMatchesPlainFit(@ForAll long seed) {
    Random random = new Random(seed);
    int kind = random.nextInt(3);
    List<Layer> layers = new ArrayList<>();
    for (int depth = kind == 0 ? 0 : 1 + random.nextInt(2); depth > 0; depth--) {
      layers.addAll(kind == 1 ? overImages(random) : List.of(overTime(random)));
    }
    for (int depth = random.nextInt(2) + (kind == 0 ? 1 : 0); depth > 0; depth--) {
      layers.add(
          vary(Nets.dense(3 + random.nextInt(9)).hasBias(random.nextBoolean()), random).build());
    }
    boolean softmax = random.nextBoolean();
    LossFunction loss = RandomNetworksTest.pick(softmax ? OF_SOFTMAX : OF_SIGMOID, random);
    BaseOutputLayer.Builder<?> output =
        kind == 2 ? new RnnOutputLayer.Builder(loss) : new OutputLayer.Builder(loss);
    RandomNetworksTest.vary(output, random)
        .activation(softmax ? Activation.SOFTMAX : Activation.SIGMOID);
    layers.add(output.nOut(Nets.CLASSES).build());
    InputType input =
        List.of(
                InputType.feedForward(Nets.IN),
                InputType.convolutional(6, 6, 2),
                InputType.recurrent(Nets.IN))
            .get(kind);
    Lowered.assertMatchesPlainFit(
        Nets.stack(
            Nets.defaults().seed(seed).updater(new org.nd4j.linalg.learning.config.Sgd(0.05)),
            input,
            layers.toArray(Layer[]::new)),
        (kind == 0 ? Nets.vectors() : kind == 1 ? Nets.images() : Nets.sequences()).subList(0, 3),
        1e-4);
  }

  private static List<Layer> overImages(Random random) {
    int size = 1 + random.nextInt(3);
    Layer convolution =
        vary(
                new ConvolutionLayer.Builder(size, size)
                    .convolutionMode(ConvolutionMode.Same)
                    .nOut(2 + random.nextInt(3)),
                random)
            .build();
    return List.of(
        convolution,
        switch (random.nextInt(3)) {
          case 0 -> new BatchNormalization.Builder().build();
          case 1 ->
              new SubsamplingLayer.Builder(PoolingType.AVG).kernelSize(2, 2).stride(1, 1).build();
          default -> new ZeroPaddingLayer(1, 0);
        });
  }

  private static Layer overTime(Random random) {
    int width = 2 + random.nextInt(4);
    Layer layer =
        random.nextBoolean()
            ? RandomNetworksTest.vary(new LSTM.Builder().nOut(width), random).build()
            : RandomNetworksTest.vary(new SimpleRnn.Builder().nOut(width), random).build();
    return random.nextInt(3) == 0 ? new Bidirectional(layer) : layer;
  }

  private static <B extends BaseLayer.Builder<?>> B vary(B layer, Random random) {
    layer.activation(RandomNetworksTest.pick(HIDDEN, random));
    return RandomNetworksTest.vary(layer, random);
  }
}
