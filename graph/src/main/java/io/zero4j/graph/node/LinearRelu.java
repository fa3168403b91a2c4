package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.PartialSums;
import io.zero4j.graph.op.Pointwise;
import io.zero4j.graph.op.ReluBackward;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.sharding.Parameter;
import java.util.List;

/**
 * A trained linear layer whose GEMM applies ReLU, and whose bias gradient comes with ReLU's.
 *
 * <p>Some of cuBLASLt's kernels make zero of a NaN there. In training, such an input still reaches
 * the weights' gradient, and the step is skipped. Elsewhere nothing would show it, so ReLU is then
 * an op of its own.
 */
public record LinearRelu(Linear base) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return base.shape(inputs);
  }

  @Override
  public List<Parameter> parameters() {
    return base.parameters();
  }

  @Override
  public long flops(List<Shape> inputs) {
    return base.flops(inputs);
  }

  @Override
  public void forward(ForwardContext context) {
    Gemm gemm = base.gemm(context, context.weights(base.weights()));
    if (context.isTraining()) {
      context.launch(gemm.withRelu());
    } else {
      context.launch(gemm);
      context.launch(new Pointwise(Pointwise.Formula.RELU, context.output(), context.output()));
    }
  }

  @Override
  public void backward(BackwardContext context) {
    int width = Math.toIntExact(base.outputs());
    Buffer gradient = context.copy(context.outputGradient());
    PartialSums sums =
        PartialSums.allocate(Shapes.floats(context), gradient.elements() / width, width);
    context.launch(new ReluBackward(context.output(), gradient, sums));
    context.offerColumnSums(gradient, sums);
    base.backward(context, gradient, () -> context.weights(base.weights()));
  }
}
