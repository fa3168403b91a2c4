package io.zero4j.graph.tensor;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import java.util.List;

/**
 * The sum of the elements times {@code scale}, or their maximum, over some axes, which stay with a
 * size of 1. Elements that tie for a maximum share its gradient.
 */
public record Reduce(List<Integer> axes, boolean maximum, float scale) implements Node {
  private static final Term WHERE_TIED = new Term("a == b ? c : 0", (a, b, c, _) -> a == b ? c : 0);

  public static Reduce sum(List<Integer> axes, double scale) {
    return new Reduce(axes, false, (float) scale);
  }

  public static Reduce max(List<Integer> axes) {
    return new Reduce(axes, true, 1);
  }

  @Override
  public Shape shape(List<Shape> inputs) {
    Shape shape = inputs.getFirst();
    for (int axis : axes) {
      if (axis < 0 || axis >= shape.sizes().size()) {
        throw new BadInputException("it has no axis " + axis);
      }
      shape = shape.withSize(axis, 1);
    }
    return shape;
  }

  @Override
  public void forward(ForwardContext context) {
    Shape shape = context.inputShape(0);
    Operand input = Operand.of(context, context.input(0), shape);
    Operand output = Operand.of(context, context.output(), shape(List.of(shape)));
    if (maximum) {
      MapReduce.max(context, output, input);
    } else {
      MapReduce.sum(context, Term.SCALED, scale, output, input);
    }
  }

  @Override
  public void backward(BackwardContext context) {
    Shape shape = context.inputShape(0);
    Operand gradient = Operand.of(context, context.inputGradient(0), shape);
    Operand incoming = Operand.of(context, context.outputGradient(), shape(List.of(shape)));
    if (!maximum) {
      MapReduce.sum(context, Term.SCALED, scale, gradient, incoming);
      return;
    }
    Operand input = gradient.with(context.input(0));
    Operand largest = incoming.with(context.output());
    Operand ties = incoming.with(context.scratch(DataType.FP32, largest.buffer().elements()));
    Operand share = incoming.with(context.scratch(DataType.FP32, largest.buffer().elements()));
    MapReduce.sum(context, ScalarFunction.SAME.value, 0, ties, input, largest);
    MapReduce.sum(context, ScalarFunction.DIVIDE.value, 0, share, incoming, ties);
    MapReduce.sum(context, WHERE_TIED, 0, gradient, input, largest, share);
  }
}
