package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import java.util.List;

/**
 * One of the three passes of a convolution over a batch of images, summed in fp32. Each pass writes
 * one of the buffers from the other two; in backward, the output and what is written are gradients.
 */
public record Convolve(
    Direction direction, ConvolutionShape shape, Buffer input, Buffer filter, Buffer output)
    implements HostOp {
  /** Which buffer is written: the output, the input or the filter. */
  public enum Direction {
    FORWARD,
    BACKWARD_DATA,
    BACKWARD_FILTER
  }

  public Convolve {
    long batch = output.elements() / shape.outputElements();
    if (input.elements() != batch * shape.inputElements()
        || output.elements() != batch * shape.outputElements()
        || filter.elements() != shape.filterElements()) {
      throw new IllegalArgumentException(List.of(input, filter, output) + " do not fit " + shape);
    }
  }

  public int batch() {
    return Math.toIntExact(output.elements() / shape.outputElements());
  }

  public Buffer result() {
    return switch (direction) {
      case FORWARD -> output;
      case BACKWARD_DATA -> input;
      case BACKWARD_FILTER -> filter;
    };
  }

  @Override
  public String name() {
    return switch (direction) {
      case FORWARD -> "ConvForward";
      case BACKWARD_DATA -> "ConvBackwardData";
      case BACKWARD_FILTER -> "ConvBackwardFilter";
    };
  }

  @Override
  public void declare(Accesses accesses) {
    accesses
        .reads(
            direction == Direction.BACKWARD_DATA ? null : input,
            direction == Direction.BACKWARD_FILTER ? null : filter,
            direction == Direction.FORWARD ? null : output)
        .writes(result());
  }

  @Override
  public void run(Workers workers) {
    // The caller's scratch holds what all workers share.
    workers.ranges(1, 1, (_, _, shared) -> new HostConvolution(this).run(workers, shared));
  }

  @Override
  public long flops() {
    return batch() * shape.flops();
  }
}
