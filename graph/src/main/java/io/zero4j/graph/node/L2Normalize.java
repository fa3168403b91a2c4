package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.NormalizeRows;
import java.util.List;

/** Divides each sample by its Euclidean length, or by {@code epsilon} if that is more. */
public record L2Normalize(float epsilon) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(
        new NormalizeRows(
            context.inputShape(0).elementsFrom(0),
            epsilon,
            context.input(0),
            null,
            context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    context.launch(
        new NormalizeRows(
            context.inputShape(0).elementsFrom(0),
            epsilon,
            context.input(0),
            context.outputGradient(),
            context.inputGradient(0)));
  }
}
