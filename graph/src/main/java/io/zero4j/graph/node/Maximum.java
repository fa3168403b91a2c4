package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.Pointwise;
import io.zero4j.runtime.Buffer;
import java.util.List;

/**
 * The larger of two values of one shape, element by element. Of equal ones, the first gets the
 * gradient.
 */
public record Maximum() implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return Arithmetic.PLUS.shape(inputs);
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(
        new Pointwise(
            Pointwise.Formula.MAXIMUM, context.input(0), context.input(1), context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    Buffer incoming = context.outputGradient();
    Buffer lead = context.scratch(context.type(), incoming.elements());
    context.launch(
        new Pointwise(Pointwise.Formula.SUBTRACT, context.input(1), context.input(0), lead));
    context.launch(
        new Pointwise(Pointwise.Formula.RELU_GRADIENT, lead, incoming, context.inputGradient(1)));
    context.launch(
        new Pointwise(
            Pointwise.Formula.SUBTRACT,
            incoming,
            context.inputGradient(1),
            context.inputGradient(0)));
  }
}
