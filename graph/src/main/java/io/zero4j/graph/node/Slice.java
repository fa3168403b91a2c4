package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.CopyColumns;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Clear;
import java.util.List;

/** The {@code count} entries from {@code first} on along an axis. */
public record Slice(int axis, int first, int count) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    Shape input = inputs.getFirst();
    Shapes.requireAxis(input, axis);
    Shapes.require(
        first >= 0 && count > 0 && count <= input.sizes().get(axis) - first,
        "axis %d has no %d entries from %d on",
        axis,
        count,
        first);
    return input.withSize(axis, count);
  }

  @Override
  public void forward(ForwardContext context) {
    CopyColumns.Columns part = part(context, context.output());
    context.launch(new CopyColumns(within(context, context.input(0)), part, part.width()));
  }

  @Override
  public void backward(BackwardContext context) {
    Buffer gradient = context.inputGradient(0);
    CopyColumns.Columns part = part(context, context.outputGradient());
    context.launch(new Clear(gradient));
    context.launch(new CopyColumns(part, within(context, gradient), part.width()));
  }

  private CopyColumns.Columns part(NodeContext context, Buffer part) {
    return new CopyColumns.Columns(part, count * context.inputShape(0).elementsFrom(axis + 1), 0);
  }

  private CopyColumns.Columns within(NodeContext context, Buffer whole) {
    Shape shape = context.inputShape(0);
    return new CopyColumns.Columns(
        whole, shape.elementsFrom(axis), first * shape.elementsFrom(axis + 1));
  }
}
