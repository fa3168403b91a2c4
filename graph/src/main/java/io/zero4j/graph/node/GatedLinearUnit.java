package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.SwigluBackward;
import io.zero4j.graph.op.SwigluForward;
import io.zero4j.runtime.Buffer;
import java.util.List;

/**
 * {@code silu(gate) * up}, or the same with GELU, of an input whose rows hold the gate and then up.
 */
public record GatedLinearUnit(boolean gelu) implements Rematerializing {
  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst().withWidth(inputs.getFirst().width() / 2);
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(new SwigluForward(context.input(0), width(context), gelu, context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    Buffer inputThenGradient = context.copy(context.input(0));
    SwigluForward forward =
        new SwigluForward(inputThenGradient, width(context), gelu, context.rematerializedOutput());
    context.launch(new SwigluBackward(forward, context.outputGradient()));
    context.addInputGradient(0, inputThenGradient);
  }

  /** Within a {@link GatedMlp}, which keeps its input and not its output. */
  SwigluForward between(NodeContext context, Linear down) {
    int width = Math.toIntExact(down.inputs());
    long elements = Shapes.rows(context) * width;
    return new SwigluForward(
        context.saved("gate and up", context.type(), 2 * elements),
        width,
        gelu,
        context.scratch(context.type(), elements));
  }

  private static int width(NodeContext context) {
    return context.inputShape(0).width() / 2;
  }
}
