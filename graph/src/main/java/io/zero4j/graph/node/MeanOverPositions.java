package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.MeanPool;
import java.util.List;

/** The mean over the first axis. */
public record MeanOverPositions() implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    Shapes.requireAxis(inputs.getFirst(), 0);
    List<Integer> sizes = inputs.getFirst().sizes();
    return Shape.of(sizes.subList(1, sizes.size()));
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(
        new MeanPool(
            context.input(0), context.output(), context.inputShape(0).elementsFrom(1), false));
  }

  @Override
  public void backward(BackwardContext context) {
    context.launch(
        new MeanPool(
            context.inputGradient(0),
            context.outputGradient(),
            context.inputShape(0).elementsFrom(1),
            true));
  }
}
