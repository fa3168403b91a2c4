package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Convert;
import java.util.List;

/** What each sample gives. Numbers arrive in fp32, and are rounded to the training precision. */
public record Input(Shape declared) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return declared;
  }

  public DataType storedType() {
    return declared.kind() == Shape.Kind.NUMBERS || declared.kind() == Shape.Kind.FLOATS
        ? DataType.FP32
        : DataType.INT32;
  }

  /** Its one input is its place in the micro-batch. */
  @Override
  public void forward(ForwardContext context) {
    if (declared.kind() != Shape.Kind.NUMBERS || storedType() == context.type()) {
      context.setOutput(context.input(0));
    } else {
      context.launch(new Convert(context.input(0), context.output(), false));
    }
  }

  @Override
  public void backward(BackwardContext context) {
    throw new IllegalStateException("an input needs no gradient");
  }
}
