package io.zero4j.graph.tensor;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.tensor.BatchedGemm.Stack;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import java.util.List;

/**
 * The matrix products of the matrices in the last two axes of two values, whose other axes are
 * equal.
 */
public record MatMul(boolean transposeLeft, boolean transposeRight) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    List<Integer> left = inputs.getFirst().sizes();
    List<Integer> right = inputs.getLast().sizes();
    int stacked = left.size() - 2;
    if (stacked < 0
        || right.size() != left.size()
        || !left.subList(0, stacked).equals(right.subList(0, stacked))
        || columns(inputs.getFirst(), transposeLeft)
            != columns(inputs.getLast(), !transposeRight)) {
      throw new BadInputException("it needs as many matrices of each, whose inner sizes are equal");
    }
    return inputs
        .getFirst()
        .withSize(stacked, columns(inputs.getFirst(), !transposeLeft))
        .withWidth(columns(inputs.getLast(), transposeRight));
  }

  private static int columns(Shape shape, boolean transposed) {
    return shape.sizes().get(shape.sizes().size() - (transposed ? 2 : 1));
  }

  @Override
  public long flops(List<Shape> inputs) {
    return 2 * inputs.getFirst().elements() * columns(inputs.getLast(), transposeRight);
  }

  @Override
  public void forward(ForwardContext context) {
    multiply(
        context,
        stack(context, 0, transposeLeft),
        stack(context, 1, transposeRight),
        context.output(),
        false);
  }

  @Override
  public void backward(BackwardContext context) {
    Stack left = stack(context, 0, transposeLeft);
    Stack right = stack(context, 1, transposeRight);
    Stack incoming = new Stack(context.outputGradient(), left.rows(), right.columns(), false);
    if (context.needsGradient(0)) {
      multiply(context, incoming, right.transpose(), context.inputGradient(0), transposeLeft);
    }
    if (context.needsGradient(1)) {
      multiply(context, left.transpose(), incoming, context.inputGradient(1), transposeRight);
    }
  }

  private static Stack stack(NodeContext context, int input, boolean transposed) {
    Shape shape = context.inputShape(input);
    return new Stack(
        context.input(input), columns(shape, !transposed), columns(shape, transposed), transposed);
  }

  private static void multiply(
      NodeContext context, Stack left, Stack right, Buffer result, boolean transposed) {
    BatchedGemm gemms =
        transposed
            ? new BatchedGemm(right.transpose(), left.transpose(), result)
            : new BatchedGemm(left, right, result);
    context.launch(left.count() == 1 ? gemms.get(0) : gemms);
  }
}
