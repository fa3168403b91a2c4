package io.zero4j.graph.tensor;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.DataType;
import java.util.List;

/** The logarithm of the softmax along an axis. */
public record LogSoftmax(int axis) implements Node {
  private static final Term SHIFTED_EXP = new Term("expf(a - b)", (a, b, _, _) -> Term.exp(a - b));
  private static final Term LOG_SUM = new Term("logf(a) + b", (a, b, _, _) -> Term.log(a) + b);
  private static final Term LESS_SOFTMAX =
      new Term("c - expf(a) * b", (a, b, c, _) -> c - Term.exp(a) * b);

  @Override
  public Shape shape(List<Shape> inputs) {
    Reduce.max(List.of(axis)).shape(inputs);
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    Operand input = Operand.of(context, context.input(0), context.inputShape(0));
    Operand largest = perRow(context);
    Operand sum = perRow(context);
    Operand logSum = perRow(context);
    MapReduce.max(context, largest, input);
    MapReduce.sum(context, SHIFTED_EXP, 0, sum, input, largest);
    MapReduce.sum(context, LOG_SUM, 0, logSum, sum, largest);
    MapReduce.sum(
        context, ScalarFunction.SUBTRACT.value, 0, input.with(context.output()), input, logSum);
  }

  @Override
  public void backward(BackwardContext context) {
    Operand incoming = Operand.of(context, context.outputGradient(), context.inputShape(0));
    Operand sum = perRow(context);
    MapReduce.sum(context, Term.SCALED, 1, sum, incoming);
    Operand gradient = incoming.with(context.inputGradient(0));
    MapReduce.sum(
        context, LESS_SOFTMAX, 0, gradient, incoming.with(context.output()), sum, incoming);
  }

  private Operand perRow(NodeContext context) {
    Shape rows = context.inputShape(0).withSize(axis, 1);
    return Operand.of(
        context, context.scratch(DataType.FP32, context.batch() * rows.elements()), rows);
  }
}
