package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.TransposeMatrices;
import io.zero4j.runtime.Buffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/**
 * Moves the first {@code axes} axes behind the others. It also takes fp32 inputs, such as labels.
 */
public record Transpose(int axes) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    Shape input = inputs.getFirst();
    Shapes.requireAxis(input, axes);
    List<Integer> sizes = new ArrayList<>(input.sizes());
    Collections.rotate(sizes, -axes);
    return Shape.of(input.kind(), 0, sizes.stream().mapToInt(Integer::intValue).toArray());
  }

  @Override
  public boolean takesIntegers(int input) {
    return true;
  }

  @Override
  public void forward(ForwardContext context) {
    int columns = context.inputShape(0).elementsFrom(axes);
    context.setOutput(
        transposed(
            context, context.input(0), context.inputShape(0).elementsFrom(0) / columns, columns));
  }

  @Override
  public void backward(BackwardContext context) {
    int rows = context.inputShape(0).elementsFrom(axes);
    context.addInputGradient(
        0,
        transposed(
            context, context.outputGradient(), rows, context.inputShape(0).elementsFrom(0) / rows));
  }

  private static Buffer transposed(NodeContext context, Buffer matrices, int rows, int columns) {
    if (rows == 1 || columns == 1) {
      return matrices;
    }
    Buffer result = context.scratch(matrices.type(), matrices.elements());
    context.launch(new TransposeMatrices(matrices, rows, columns, result));
    return result;
  }
}
