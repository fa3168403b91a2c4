package io.zero4j.graph.mesh;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.Parameter;
import java.util.List;

/** The bias of a layer whose partial results have been summed. */
record AddBias(Parameter bias) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public List<Parameter> parameters() {
    return List.of(bias);
  }

  /** A GEMM of no depth is its bias and its addend. */
  @Override
  public void forward(ForwardContext context) {
    Buffer input = context.input(0);
    Buffer none = input.slice(0, 0);
    context.launch(
        new Gemm(
            new Matrix(none, input.elements() / bias.elements(), 0, false),
            new Matrix(none, 0, bias.elements(), false),
            context.output(),
            context.weights(bias),
            input));
  }

  @Override
  public void backward(BackwardContext context) {
    context.biasGradient(parameters(), context.outputGradient());
    context.addInputGradient(0, context.outputGradient());
  }
}
