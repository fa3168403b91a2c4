package io.zero4j.graph.tensor;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import java.util.List;

/** Repeats its input along the axes where that has a size of 1, or none, to make {@code result}. */
public record Expand(Shape result) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    if (!Elementwise.broadcast(inputs.getFirst().sizes(), result.sizes()).equals(result.sizes())) {
      throw new BadInputException("it is larger than " + result);
    }
    return result;
  }

  @Override
  public void forward(ForwardContext context) {
    Operand output = Operand.of(context, context.output(), result);
    MapReduce.sum(context, Term.SCALED, 1, output, likeInput(context, context.input(0)));
  }

  @Override
  public void backward(BackwardContext context) {
    Operand incoming = Operand.of(context, context.outputGradient(), result);
    MapReduce.sum(context, Term.SCALED, 1, likeInput(context, context.inputGradient(0)), incoming);
  }

  private Operand likeInput(NodeContext context, Buffer buffer) {
    return Operand.of(context, buffer, context.inputShape(0), result.sizes().size());
  }
}
