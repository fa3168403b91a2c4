package io.zero4j.runtime.op;

import io.zero4j.runtime.BadInputException;

/**
 * How the window of a convolution or a pooling slides along one axis of an image.
 *
 * @param input the size of the image
 * @param output the places that the window takes
 * @param padding the zeros before the image, or what is cropped if negative. As many follow it as
 *     the last place needs
 */
public record WindowAxis(int input, int output, int kernel, int stride, int dilation, int padding) {
  public WindowAxis {
    if (output < 1 || kernel < 1 || stride < 1 || dilation < 1) {
      throw new BadInputException(
          "a window of %d with stride %d, dilation %d and padding %d does not fit a size of %d: use a smaller window or more padding"
              .formatted(kernel, stride, dilation, padding, input));
    }
  }

  /** A window that takes every place in which it fits. */
  public static WindowAxis padded(
      int input, int kernel, int stride, int dilation, int before, int after) {
    int room = input + before + after - span(kernel, dilation);
    int output = Math.floorDiv(room, Math.max(1, stride)) + 1;
    return new WindowAxis(input, output, kernel, stride, dilation, before);
  }

  /** TensorFlow's "same" padding, whose odd zero comes last. */
  public static WindowAxis same(int input, int kernel, int stride, int dilation) {
    int output = Math.ceilDiv(input, Math.max(1, stride));
    int zeros = Math.max(0, (output - 1) * stride + span(kernel, dilation) - input);
    return new WindowAxis(input, output, kernel, stride, dilation, zeros / 2);
  }

  /** One window over all of the axis. */
  public static WindowAxis whole(int input) {
    return new WindowAxis(input, 1, input, 1, 1, 0);
  }

  private static int span(int kernel, int dilation) {
    return (kernel - 1) * dilation + 1;
  }

  /** Where in the image a tap of the window lies, which may be outside it. */
  public int at(int place, int tap) {
    return place * stride + tap * dilation - padding;
  }

  /** The first tap that lies in the image, or {@link #endTap} if there is none. */
  public int firstTap(int place) {
    return Math.clamp(Math.ceilDiv(-at(place, 0), dilation), 0, kernel);
  }

  /** The first tap that lies beyond the image. */
  public int endTap(int place) {
    return Math.clamp(Math.ceilDiv(input - at(place, 0), dilation), 0, kernel);
  }

  /** The zeros after the image: as many as before it, if that gives the same places. */
  public int paddingAfter() {
    int least = at(output - 1, kernel - 1) + 1 - input;
    return Math.clamp(padding, least, least + stride - 1);
  }

  /** Whether each place sees its own element and no other. */
  public boolean isPointwise() {
    return kernel == 1 && stride == 1 && padding == 0 && output == input;
  }
}
