package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.NormalizeRows;
import java.util.List;

/** The softmax over the last axis. */
public record Softmax() implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(
        new NormalizeRows(
            context.inputShape(0).width(), Float.NaN, context.input(0), null, context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    context.launch(
        new NormalizeRows(
            context.inputShape(0).width(),
            Float.NaN,
            context.input(0),
            context.outputGradient(),
            context.inputGradient(0)));
  }
}
