package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.ScaleRows;
import java.util.List;

/** The first input times a mask over its leading axes, which gets no gradient. */
public record MaskRows() implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    Shapes.require(
        inputs.getFirst().elements() % inputs.getLast().elements() == 0,
        "it needs a mask over the leading axes");
    return inputs.getFirst();
  }

  @Override
  public boolean takesIntegers(int input) {
    return input == 1;
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(new ScaleRows(context.input(0), context.input(1), context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    context.launch(
        new ScaleRows(context.outputGradient(), context.input(1), context.inputGradient(0)));
  }
}
