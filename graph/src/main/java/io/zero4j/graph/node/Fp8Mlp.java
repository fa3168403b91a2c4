package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.BackwardContext.Accumulator;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.Fp8Source;
import io.zero4j.graph.op.Fp8Tensor;
import io.zero4j.graph.op.SwigluBackward;
import io.zero4j.graph.op.SwigluForward;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * Two FP8 layers with a gated unit between them, plus a second input as the residual if there is
 * one. The unit's kernels write FP8 in both directions, so its output and its input's gradient, the
 * widest tensors of a block, never exist in bf16.
 *
 * @param up without a bias
 * @param addsInput whether the one input is the residual too
 */
public record Fp8Mlp(Fp8Linear up, GatedLinearUnit unit, Fp8Linear down, boolean addsInput)
    implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return down.shape(hidden(inputs));
  }

  private List<Shape> hidden(List<Shape> inputs) {
    return List.of(unit.shape(List.of(up.shape(inputs))));
  }

  @Override
  public List<Parameter> parameters() {
    return Stream.concat(up.parameters().stream(), down.parameters().stream()).toList();
  }

  @Override
  public long flops(List<Shape> inputs) {
    return up.flops(inputs) + down.flops(hidden(inputs));
  }

  @Override
  public void forward(ForwardContext context) {
    SwigluForward gated = gated(context);
    up.forward(context, up.source(context), gated.input(), null);
    Buffer residual =
        addsInput || context.inputCount() > 1 ? context.input(context.inputCount() - 1) : null;
    down.forward(context, new Fp8Source.Gated(gated), context.output(), residual);
  }

  @Override
  public void backward(BackwardContext context) {
    SwigluForward gated = gated(context);
    Fp8Tensor incoming = down.castOutputGradient(context);
    Buffer ofHidden = context.scratch(context.type(), gated.output().elements());
    down.inputGradient(context, incoming, new Accumulator(ofHidden, null));
    Fp8Tensor hidden =
        down.isTrained() ? down.input(context).withColumns(Fp8Linear.bytes(context)) : null;
    Fp8Tensor ofGateAndUp =
        up.castGradient(
            context, new Fp8Source.GatedGradient(new SwigluBackward(gated, ofHidden), hidden));
    down.weightGradient(context, () -> Objects.requireNonNull(hidden), incoming);
    up.backward(context, ofGateAndUp, () -> inputGradient(context));
    if (context.inputCount() > 1) {
      context.addInputGradient(1, context.outputGradient());
    }
  }

  private Accumulator inputGradient(BackwardContext context) {
    if (!addsInput) {
      return context.accumulator(0);
    }
    Buffer sum = context.copy(context.outputGradient());
    context.addInputGradient(0, sum);
    return new Accumulator(sum, context.outputGradient());
  }

  /** No op touches its output, which therefore takes no memory. */
  private SwigluForward gated(NodeContext context) {
    int width = Math.toIntExact(down.base().inputs());
    long elements = Fp8Linear.rows(context) * width;
    return new SwigluForward(
        context.saved("gate and up", context.type(), 2 * elements),
        width,
        unit.gelu(),
        context.scratch(context.type(), elements));
  }
}
