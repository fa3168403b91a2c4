package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.Frequencies;
import io.zero4j.graph.op.Rotary;
import io.zero4j.graph.op.RotaryAngles;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import java.util.List;

/** Rotary position embedding of the first {@code heads} of [length, heads, head size]. */
public record RotaryEmbedding(Frequencies frequencies, int heads) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    Shape input = inputs.getFirst();
    Shapes.require(
        input.sizes().size() == 3
            && frequencies.width() > 0
            && frequencies.width() <= input.width(),
        "it needs [batch, length, heads, an even head size], which reshape() makes");
    return input;
  }

  @Override
  public void forward(ForwardContext context) {
    context.setOutput(rotated(context, context.input(0), false));
  }

  @Override
  public void backward(BackwardContext context) {
    context.addInputGradient(0, rotated(context, context.outputGradient(), true));
  }

  private Buffer rotated(NodeContext context, Buffer values, boolean backward) {
    Shape shape = context.inputShape(0);
    int length = shape.sizes().getFirst();
    Buffer angles =
        context.shared(
            List.of(frequencies, length),
            () -> {
              Buffer table = context.scratch(DataType.FP32, (long) length * frequencies.width());
              context.launch(new RotaryAngles(frequencies, table));
              return table;
            });
    Buffer result = context.copy(values);
    context.launch(
        new Rotary(
            heads,
            shape.width(),
            frequencies.width(),
            shape.elementsFrom(1),
            angles,
            result,
            backward));
    return result;
  }
}
