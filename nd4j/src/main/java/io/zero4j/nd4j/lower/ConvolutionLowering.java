package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;
import io.zero4j.graph.cnn.Convolution;
import io.zero4j.graph.cnn.FusesRelu;
import io.zero4j.graph.op.AxisPermutation;
import io.zero4j.runtime.op.ConvolutionShape;
import io.zero4j.runtime.op.WindowAxis;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.List;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.layers.Convolution1DLayer;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.Deconvolution2D;
import org.deeplearning4j.nn.conf.layers.DepthwiseConvolution2D;
import org.deeplearning4j.nn.conf.layers.SeparableConvolution2D;
import org.jspecify.annotations.Nullable;

/** DL4J's convolutions, which differ in their groups and in the order of their weights. */
final class ConvolutionLowering implements LayerLowering<ConvolutionLayer> {
  @Override
  public List<String> obstacles(ConvolutionLayer conf) {
    List<String> reasons = new ArrayList<>();
    if (ActivationFunctions.isSoftmax(conf.getActivationFn())) {
      reasons.add("its softmax");
    }
    if (conf instanceof Convolution1DLayer sequence) {
      if (sequence.getRnnDataFormat() == RNNFormat.NWC) {
        reasons.add("its format NWC, in which DL4J misplaces the gradients of its weights");
      }
    } else if (conf.getConvolutionMode() == ConvolutionMode.Causal) {
      reasons.add("its causal mode");
    }
    return reasons;
  }

  @Override
  public Activations lower(ConvolutionLayer conf, Activations given, Scope at) {
    SlidingWindow window = SlidingWindow.of(conf);
    if (conf instanceof Convolution1DLayer) {
      ImageInput in = ImageInput.sequences(given, true);
      ConvolutionShape shape = shape(window, in, (int) conf.getNOut(), 1);
      // Whatever their shape says, DL4J reads these weights as [kernel, inputs, outputs].
      Value sums =
          convolve(shape, List.of(shape.patch(), shape.outputs()), List.of(1, 0), bias(at), in, at);
      return in.slid(at.activate(conf.getActivationFn(), sums), window, at);
    }
    ImageInput in = ImageInput.images(given, conf.getCnn2dDataFormat());
    return in.slid(
        at.activate(conf.getActivationFn(), overImages(conf, window, in, at)), window, at);
  }

  private static Value overImages(
      ConvolutionLayer conf, SlidingWindow window, ImageInput in, Scope at) {
    int outputs = (int) conf.getNOut();
    int channels = in.channels();
    return switch (conf) {
      case DepthwiseConvolution2D depthwise -> {
        ConvolutionShape shape =
            shape(window, in, channels * depthwise.getDepthMultiplier(), channels);
        yield convolve(
            shape, List.of(shape.patch(), shape.outputs()), List.of(1, 0), bias(at), in, at);
      }
      case SeparableConvolution2D separable -> {
        int multiplier = separable.getDepthMultiplier();
        ConvolutionShape shape = shape(window, in, channels * multiplier, channels);
        Value depthwise =
            convolve(
                shape,
                List.of(multiplier, channels, shape.patch()),
                List.of(1, 0, 2),
                null,
                in,
                at);
        ConvolutionShape pointwise =
            new ConvolutionShape(
                WindowAxis.same(shape.rows().output(), 1, 1, 1),
                WindowAxis.same(shape.columns().output(), 1, 1, 1),
                shape.outputs(),
                outputs,
                1);
        yield at.apply(
            "pointwise", Convolution.of(pointwise, at.parameter("pW"), bias(at), false), depthwise);
      }
      case Deconvolution2D _ -> {
        ConvolutionShape shape =
            new ConvolutionShape(
                window.backwards(0, in.height()),
                window.backwards(1, in.width()),
                outputs,
                channels,
                1);
        yield at.apply(
            "deconvolution", Convolution.of(shape, at.parameter("W"), bias(at), true), in.value());
      }
      default ->
          at.apply(
              "convolution",
              Convolution.of(shape(window, in, outputs, 1), at.parameter("W"), bias(at), false),
              in.value());
    };
  }

  private static ConvolutionShape shape(
      SlidingWindow window, ImageInput in, int outputs, int groups) {
    return new ConvolutionShape(window.down(in), window.across(in), in.channels(), outputs, groups);
  }

  private static @Nullable Parameter bias(Scope at) {
    return at.has("b") ? at.parameter("b") : null;
  }

  private static Value convolve(
      ConvolutionShape shape,
      List<Integer> stored,
      List<Integer> order,
      @Nullable Parameter bias,
      ImageInput in,
      Scope at) {
    return at.apply(
        "convolution",
        new Convolution(
            shape,
            at.parameter("W"),
            new AxisPermutation(stored, order),
            bias,
            false,
            FusesRelu.LINEAR),
        in.value());
  }
}
