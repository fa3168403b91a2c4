package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.CopyColumns;
import io.zero4j.runtime.Buffer;
import java.util.List;
import java.util.stream.IntStream;

/** The inputs one after the other along an axis. Rewrites remove it where they can. */
public record Concat(int axis) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    int size = 0;
    for (Shape input : inputs) {
      Shapes.requireAxis(input, axis);
      Shapes.require(
          input.withSize(axis, 1).equals(inputs.getFirst().withSize(axis, 1)),
          "it needs shapes that differ in axis %d alone",
          axis);
      size += input.sizes().get(axis);
    }
    return inputs.getFirst().withSize(axis, size);
  }

  @Override
  public void forward(ForwardContext context) {
    for (int i = 0; i < context.inputCount(); i++) {
      CopyColumns.Columns part = part(context, i, context.input(i));
      context.launch(new CopyColumns(part, within(context, i, context.output()), part.width()));
    }
  }

  @Override
  public void backward(BackwardContext context) {
    for (int i = 0; i < context.inputCount(); i++) {
      CopyColumns.Columns part = part(context, i, context.inputGradient(i));
      context.launch(
          new CopyColumns(within(context, i, context.outputGradient()), part, part.width()));
    }
  }

  private CopyColumns.Columns part(NodeContext context, int input, Buffer part) {
    return new CopyColumns.Columns(part, context.inputShape(input).elementsFrom(axis), 0);
  }

  private CopyColumns.Columns within(NodeContext context, int input, Buffer whole) {
    return new CopyColumns.Columns(
        whole, columnsBefore(context, context.inputCount()), columnsBefore(context, input));
  }

  private int columnsBefore(NodeContext context, int input) {
    return IntStream.range(0, input).map(i -> context.inputShape(i).elementsFrom(axis)).sum();
  }
}
