package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.ApplyNonlinearity;
import io.zero4j.graph.op.Nonlinearity;
import java.util.List;

/** An activation whose derivative follows from its input. */
public record Nonlinear(Nonlinearity function) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(new ApplyNonlinearity(function, context.input(0), null, context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    context.launch(
        new ApplyNonlinearity(
            function, context.input(0), context.outputGradient(), context.inputGradient(0)));
  }
}
