package io.zero4j.runtime.op;

import io.zero4j.runtime.BadInputException;

/**
 * A convolution of one image, whose channels come last. Its filter is {@code [outputs, kernel rows,
 * kernel columns, inputs / groups]}.
 *
 * @param inputs the channels of the image
 * @param outputs the channels of the result
 * @param groups runs of channels, of which each output sees only its own
 */
public record ConvolutionShape(
    WindowAxis rows, WindowAxis columns, int inputs, int outputs, int groups) {
  public ConvolutionShape {
    if (groups < 1 || inputs % groups != 0 || outputs % groups != 0) {
      throw new BadInputException(
          "%d groups do not divide %d and %d channels".formatted(groups, inputs, outputs));
    }
    if (rows.padding() < 0 || columns.padding() < 0) {
      throw new BadInputException("a convolution's padding cannot be negative: crop first");
    }
  }

  public int inputElements() {
    return Math.multiplyExact(rows.input() * columns.input(), inputs);
  }

  public int places() {
    return rows.output() * columns.output();
  }

  public int outputElements() {
    return Math.multiplyExact(places(), outputs);
  }

  /** The elements that one output is made from. */
  public int patch() {
    return rows.kernel() * columns.kernel() * (inputs / groups);
  }

  public int filterElements() {
    return Math.multiplyExact(outputs, patch());
  }

  /** The work of one pass over one image. */
  public long flops() {
    return 2L * outputElements() * patch();
  }

  /** Whether it is a plain GEMM. */
  public boolean isPointwise() {
    return rows.isPointwise() && columns.isPointwise() && groups == 1;
  }
}
