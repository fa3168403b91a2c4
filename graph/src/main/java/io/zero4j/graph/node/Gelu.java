package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.GeluBackward;
import io.zero4j.graph.op.GeluForward;
import io.zero4j.graph.op.PartialSums;
import io.zero4j.runtime.Buffer;
import java.util.List;

/** GELU in its tanh form. */
public record Gelu() implements Rematerializing {
  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(new GeluForward(context.input(0), context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    int width = context.inputShape(0).width();
    Buffer gradient = context.copy(context.outputGradient());
    PartialSums sums =
        PartialSums.allocate(Shapes.floats(context), gradient.elements() / width, width);
    context.launch(
        new GeluBackward(
            new GeluForward(context.input(0), context.rematerializedOutput()), gradient, sums));
    context.addInputGradient(0, gradient);
    context.offerColumnSums(gradient, sums);
  }
}
