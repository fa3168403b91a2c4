package io.zero4j.nd4j.lower;

import io.zero4j.runtime.op.WindowAxis;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;

/** A window's settings as DL4J has them: of each pair, the first is for rows. */
@SuppressWarnings("ArrayRecordComponent")
record SlidingWindow(
    ConvolutionMode mode, int[] kernel, int[] stride, int[] dilation, int[] padding) {
  static SlidingWindow of(ConvolutionLayer conf) {
    return new SlidingWindow(
        conf.getConvolutionMode(),
        conf.getKernelSize(),
        conf.getStride(),
        conf.getDilation(),
        conf.getPadding());
  }

  static SlidingWindow of(SubsamplingLayer conf) {
    return new SlidingWindow(
        conf.getConvolutionMode(),
        conf.getKernelSize(),
        conf.getStride(),
        conf.getDilation(),
        conf.getPadding());
  }

  WindowAxis down(ImageInput in) {
    return along(0, in.height());
  }

  WindowAxis across(ImageInput in) {
    return in.in().rank() == 3 ? along(1, in.width()) : WindowAxis.whole(1);
  }

  /** The window of the convolution whose gradient makes a deconvolution of {@code size}. */
  WindowAxis backwards(int axis, int size) {
    return along(
        axis,
        mode == ConvolutionMode.Same
            ? size * stride[axis]
            : (size - 1) * stride[axis] + span(axis) - 2 * padding[axis]);
  }

  private int span(int axis) {
    return (kernel[axis] - 1) * dilation[axis] + 1;
  }

  private WindowAxis along(int axis, int size) {
    int k = kernel[axis];
    WindowAxis window =
        switch (mode) {
          case Same -> WindowAxis.same(size, k, stride[axis], dilation[axis]);
          case Causal ->
              WindowAxis.padded(size, k, stride[axis], dilation[axis], span(axis) - 1, 0);
          case Strict, Truncate ->
              WindowAxis.padded(
                  size, k, stride[axis], dilation[axis], padding[axis], padding[axis]);
        };
    // DL4J refuses both as well.
    int unseen = size + window.padding() - 1 - window.at(window.output() - 1, k - 1);
    if (mode == ConvolutionMode.Strict
        ? unseen != 0
        : mode == ConvolutionMode.Same && unseen - window.padding() > 1) {
      throw new NotLowered(
          "a size of %d for a window of %d with stride %d in mode %s: use ConvolutionMode.Truncate"
              .formatted(size, span(axis), stride[axis], mode));
    }
    return window;
  }
}
