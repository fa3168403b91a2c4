package io.zero4j.graph.cnn;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.AxisPermutation;
import io.zero4j.graph.op.PermuteAxes;
import io.zero4j.runtime.BadInputException;
import java.util.List;

/** Sees a sample in the sizes of {@code order}, and puts those axes in its order. */
public record Rearrange(AxisPermutation order) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    if (inputs.getFirst().elements() != order.elements()) {
      throw new BadInputException("it needs as many elements as " + order.sizes());
    }
    return Shape.of(order.resultSizes());
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(new PermuteAxes(order, context.input(0), context.output(), false));
  }

  @Override
  public void backward(BackwardContext context) {
    context.launch(
        new PermuteAxes(
            order.inverse(), context.outputGradient(), context.inputGradient(0), false));
  }
}
