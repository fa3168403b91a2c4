package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.NormBackward;
import io.zero4j.graph.op.NormForward;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Parameter;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Layer normalization of the last axis or, without a bias, RMS normalization. */
public record Norm(Gain gain, @Nullable Parameter bias, float epsilon) implements Rematerializing {
  @Override
  public Shape shape(List<Shape> inputs) {
    Shapes.require(
        epsilon >= 0 && Float.isFinite(epsilon), "its epsilon, %s, must be 0 or more", epsilon);
    return inputs.getFirst();
  }

  @Override
  public List<Parameter> parameters() {
    return bias == null ? List.of(gain.weight()) : List.of(gain.weight(), bias);
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(op(context, context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    backward(
        context, context.outputGradient(), context.rematerializedOutput(), context.accumulator(0));
  }

  /**
   * Also for a node that has fused this one, and has its input as the first. It may not need the
   * output again.
   */
  void backward(
      BackwardContext context,
      Buffer incoming,
      @Nullable Buffer output,
      BackwardContext.Accumulator sum) {
    NormBackward.Sums sums =
        NormBackward.Sums.allocate(
            Shapes.floats(context),
            rows(context),
            Math.toIntExact(gain.weight().elements()),
            bias != null);
    NormForward forward =
        op(context, output == null ? context.scratch(context.type(), incoming.elements()) : output);
    context.launch(
        new NormBackward(forward, output != null, incoming, sum.buffer(), sum.adds(), sums));
    // On a residual stream that is the gradient of the bias which ends this norm's branch.
    Buffer residual = sum.earlier();
    if (residual != null) {
      context.offerColumnSums(residual, sums.residual());
    }
    context.vectorGradient(gain.weight(), sums.gain());
    if (bias != null) {
      context.vectorGradient(bias, sums.bias());
    }
  }

  NormForward op(NodeContext context, Buffer output) {
    Buffer statistics = context.saved("statistics", DataType.FP32, 2 * rows(context));
    return new NormForward(
        context.input(0),
        gain.values(context),
        bias == null ? null : context.weights(bias),
        epsilon,
        output,
        statistics);
  }

  private long rows(NodeContext context) {
    return context.input(0).elements() / gain.weight().elements();
  }
}
