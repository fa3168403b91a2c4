package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.Pointwise;
import io.zero4j.runtime.Buffer;
import java.util.List;

/** Two values of one shape, element by element. */
public enum Arithmetic implements Node {
  PLUS(Pointwise.Formula.ADD),
  MINUS(Pointwise.Formula.SUBTRACT),
  TIMES(Pointwise.Formula.MULTIPLY);

  private final Pointwise.Formula formula;

  Arithmetic(Pointwise.Formula formula) {
    this.formula = formula;
  }

  @Override
  public Shape shape(List<Shape> inputs) {
    Shapes.require(inputs.getFirst().equals(inputs.getLast()), "it needs equal shapes");
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(new Pointwise(formula, context.input(0), context.input(1), context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    Buffer incoming = context.outputGradient();
    for (int side = 0; side < 2; side++) {
      if (this == TIMES) {
        context.launch(
            new Pointwise(formula, incoming, context.input(1 - side), context.inputGradient(side)));
      } else if (this == MINUS && side == 1) {
        context.launch(
            new Pointwise(Pointwise.Formula.SCALE, incoming, -1, context.inputGradient(side)));
      } else {
        context.addInputGradient(side, incoming);
      }
    }
  }
}
