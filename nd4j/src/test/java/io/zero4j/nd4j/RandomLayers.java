package io.zero4j.nd4j;

import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.Set;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.conf.layers.BaseOutputLayer;
import org.deeplearning4j.nn.conf.layers.BaseRecurrentLayer;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.CnnLossLayer;
import org.deeplearning4j.nn.conf.layers.Convolution1DLayer;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.Deconvolution2D;
import org.deeplearning4j.nn.conf.layers.DepthwiseConvolution2D;
import org.deeplearning4j.nn.conf.layers.GlobalPoolingLayer;
import org.deeplearning4j.nn.conf.layers.GravesLSTM;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.LocalResponseNormalization;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.RnnLossLayer;
import org.deeplearning4j.nn.conf.layers.SelfAttentionLayer;
import org.deeplearning4j.nn.conf.layers.SeparableConvolution2D;
import org.deeplearning4j.nn.conf.layers.Subsampling1DLayer;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.conf.layers.Upsampling1D;
import org.deeplearning4j.nn.conf.layers.Upsampling2D;
import org.deeplearning4j.nn.conf.layers.ZeroPadding1DLayer;
import org.deeplearning4j.nn.conf.layers.ZeroPaddingLayer;
import org.deeplearning4j.nn.conf.layers.convolutional.Cropping1D;
import org.deeplearning4j.nn.conf.layers.convolutional.Cropping2D;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.conf.layers.recurrent.LastTimeStep;
import org.deeplearning4j.nn.conf.layers.recurrent.SimpleRnn;
import org.deeplearning4j.nn.conf.layers.recurrent.TimeDistributed;
import org.deeplearning4j.nn.conf.layers.util.MaskZeroLayer;
import org.deeplearning4j.nn.conf.layers.variational.VariationalAutoencoder;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Draws layers that are lowered, with their options, activations, losses and updaters. */
record RandomLayers(Random random) {
  /** RReLU draws random numbers, a cube diverges, and not every layer takes a softmax. */
  private static final List<Activation> HIDDEN =
      Arrays.stream(Activation.values())
          .filter(
              each -> !Set.of(Activation.RRELU, Activation.CUBE, Activation.SOFTMAX).contains(each))
          .toList();

  private static final List<LossFunction> OF_SOFTMAX =
      List.of(
          LossFunction.MCXENT,
          LossFunction.NEGATIVELOGLIKELIHOOD,
          LossFunction.KL_DIVERGENCE,
          LossFunction.MSE,
          LossFunction.COSINE_PROXIMITY);
  private static final List<LossFunction> OF_SIGMOID =
      List.of(
          LossFunction.XENT,
          LossFunction.L1,
          LossFunction.L2,
          LossFunction.MEAN_ABSOLUTE_ERROR,
          LossFunction.MEAN_SQUARED_LOGARITHMIC_ERROR,
          LossFunction.HINGE,
          LossFunction.SQUARED_HINGE,
          LossFunction.POISSON,
          LossFunction.WASSERSTEIN);

  @SafeVarargs
  final <T> T oneOf(T... choices) {
    return choices[random.nextInt(choices.length)];
  }

  private int upTo(int most) {
    return 1 + random.nextInt(most);
  }

  private boolean flip() {
    return random.nextBoolean();
  }

  private <B extends BaseLayer.Builder<?>> B vary(B layer) {
    layer.activation(RandomNetworksTest.pick(HIDDEN, random));
    return RandomNetworksTest.vary(layer, random);
  }

  Layer dense(int width) {
    return vary(Nets.dense(width).hasBias(flip())).build();
  }

  private Layer activation() {
    return new ActivationLayer(RandomNetworksTest.pick(HIDDEN, random));
  }

  private Layer batchNorm() {
    BatchNormalization.Builder norm = new BatchNormalization.Builder();
    norm.useLogStd(flip()).decay(oneOf(0.9, 0.5)).eps(oneOf(1e-2, 1e-1)).minibatch(flip());
    return RandomNetworksTest.vary(norm, random).build();
  }

  Layer overRows() {
    return switch (random.nextInt(7)) {
      case 0 -> batchNorm();
      case 1 -> activation();
      case 2 -> new FrozenLayerWithBackprop(Nets.dense(2 + upTo(5)).build());
      case 3 -> vary(new VariationalAutoencoder.Builder().encoderLayerSizes(4).nOut(3)).build();
      default -> dense(2 + upTo(9));
    };
  }

  private <B extends ConvolutionLayer.BaseConvBuilder<B>> B window(B layer) {
    layer.kernelSize(upTo(3), upTo(3)).stride(upTo(2), upTo(2)).dilation(upTo(2), 1);
    return vary(
        (flip()
                ? layer.convolutionMode(ConvolutionMode.Same)
                : layer.padding(upTo(2) - 1, upTo(2) - 1))
            .hasBias(flip()));
  }

  /** With a bias, DL4J's updater takes these layers' tensors to be where they are not. */
  private Layer depthwise() {
    return flip()
        ? window(new DepthwiseConvolution2D.Builder().depthMultiplier(upTo(2)))
            .hasBias(false)
            .build()
        : window(new SeparableConvolution2D.Builder().depthMultiplier(upTo(2)).nOut(3))
            .hasBias(false)
            .build();
  }

  Layer overImages() {
    int padding = random.nextInt(2);
    return switch (random.nextInt(14)) {
      case 0 -> batchNorm();
      case 1 -> activation();
      case 2, 3 -> depthwise();
      case 4 -> window(new Deconvolution2D.Builder().nOut(upTo(3))).build();
      case 5, 6 ->
          new SubsamplingLayer.Builder(oneOf(PoolingType.MAX, PoolingType.AVG))
              .kernelSize(1 + upTo(2), 1 + upTo(2))
              .stride(upTo(2), upTo(2))
              .padding(padding, padding)
              .convolutionMode(
                  padding == 0 && flip() ? ConvolutionMode.Same : ConvolutionMode.Truncate)
              .avgPoolIncludePadInDivisor(flip())
              .build();
      case 7 -> new LocalResponseNormalization.Builder().n(oneOf(3, 5)).alpha(0.1).build();
      case 8 -> new Upsampling2D.Builder().size(new int[] {upTo(2), upTo(2)}).build();
      case 9 -> new ZeroPaddingLayer(upTo(2), 0, 1, upTo(2));
      case 10 -> new Cropping2D(1, 0, 0, upTo(2) - 1);
      default -> window(new ConvolutionLayer.Builder().nOut(upTo(4))).build();
    };
  }

  @SuppressWarnings("deprecation") // GravesLSTM is in many models.
  Layer recurrent() {
    BaseRecurrentLayer.Builder<?> layer =
        oneOf(new LSTM.Builder(), new GravesLSTM.Builder(), new SimpleRnn.Builder());
    layer.nOut(1 + upTo(4));
    return (flip() ? vary(layer) : RandomNetworksTest.vary(layer, random)).build();
  }

  /** One that keeps the number of steps. */
  Layer overTime() {
    return switch (random.nextInt(12)) {
      case 0, 1 -> new Bidirectional(oneOf(Bidirectional.Mode.values()), recurrent());
      case 2 -> new MaskZeroLayer(recurrent(), 0);
      case 3 -> new TimeDistributed(dense(1 + upTo(4)));
      case 4 -> dense(1 + upTo(4));
      case 5 -> activation();
      case 6 -> new SelfAttentionLayer.Builder().nOut(4).nHeads(upTo(2)).projectInput(true).build();
      case 7 ->
          vary(new Convolution1DLayer.Builder(upTo(3))
                  .convolutionMode(oneOf(ConvolutionMode.Same, ConvolutionMode.Causal))
                  .nOut(1 + upTo(3)))
              .build();
      default -> recurrent();
    };
  }

  /** One that changes the number of steps. */
  Layer resampling() {
    return switch (random.nextInt(5)) {
      case 0 ->
          new Subsampling1DLayer.Builder(oneOf(PoolingType.MAX, PoolingType.AVG))
              .kernelSize(2)
              .stride(upTo(2))
              .build();
      case 1 -> new Upsampling1D.Builder(2).build();
      case 2 -> new Cropping1D(1, 0);
      case 3 -> new ZeroPadding1DLayer(1, 2);
      default -> vary(new Convolution1DLayer.Builder(2, upTo(2)).nOut(3)).build();
    };
  }

  Layer globalPooling() {
    return new GlobalPoolingLayer.Builder(oneOf(PoolingType.values())).build();
  }

  Layer seriesToRow() {
    return flip() ? globalPooling() : new LastTimeStep(recurrent());
  }

  /** Gives an output layer a loss, and an activation that suits it. */
  Layer scoring(BaseOutputLayer.Builder<?> output) {
    boolean softmax = flip();
    output.lossFunction(RandomNetworksTest.pick(softmax ? OF_SOFTMAX : OF_SIGMOID, random));
    output.activation(softmax ? Activation.SOFTMAX : Activation.SIGMOID);
    if (!(output instanceof CnnLossLayer.Builder || output instanceof RnnLossLayer.Builder)) {
      RandomNetworksTest.vary(output, random).nOut(Nets.CLASSES);
    }
    return output.build();
  }
}
