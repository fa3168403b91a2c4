package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.Pointwise;
import java.util.List;

/** Multiplication by a constant. */
public record Scale(float factor) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    Shapes.require(Float.isFinite(factor), "its factor, %s, must be finite", factor);
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(
        new Pointwise(Pointwise.Formula.SCALE, context.input(0), factor, context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    context.launch(
        new Pointwise(
            Pointwise.Formula.SCALE, context.outputGradient(), factor, context.inputGradient(0)));
  }
}
