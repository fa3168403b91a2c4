package io.zero4j.graph.tensor;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.DataType;
import java.util.List;

/**
 * Passes its input on, but no gradient back to elements that are all equal along some axes. Before
 * a norm without an epsilon, that of a row of padding would be boundless.
 */
public record SkipFlatRows(List<Integer> axes) implements Node {
  private static final Term WHERE_SPREAD =
      new Term("b == 0 ? 0 : a", (a, b, _, _) -> b == 0 ? 0 : a);

  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    context.setOutput(context.input(0));
  }

  @Override
  public void backward(BackwardContext context) {
    Operand input = Operand.of(context, context.input(0), context.inputShape(0));
    Shape rows = Reduce.max(axes).shape(List.of(context.inputShape(0)));
    Operand largest =
        Operand.of(
            context, context.scratch(DataType.FP32, context.batch() * rows.elements()), rows);
    Operand spread = largest.with(context.scratch(DataType.FP32, largest.buffer().elements()));
    MapReduce.max(context, largest, input);
    MapReduce.sum(context, ScalarFunction.SUBTRACT.value, 0, spread, largest, input);
    MapReduce.sum(
        context,
        WHERE_SPREAD,
        0,
        input.with(context.inputGradient(0)),
        input.with(context.outputGradient()),
        spread);
  }
}
