package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.BackwardContext.Accumulator;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.op.Fp8Cast;
import io.zero4j.graph.op.Fp8Source;
import io.zero4j.graph.op.Fp8Tensor;
import io.zero4j.graph.op.SwigluBackward;
import io.zero4j.graph.op.SwigluForward;
import io.zero4j.runtime.Buffer;
import java.util.Objects;

/**
 * A {@link GatedMlp} in FP8, plus a second input as the residual if there is one. The unit writes
 * FP8 in both directions, so its output and its input's gradient, the widest tensors of a block,
 * never exist in bf16.
 *
 * @param addsInput whether the one input is the residual too
 */
public record Fp8Mlp(Fp8Linear up, GatedLinearUnit unit, Fp8Linear down, boolean addsInput)
    implements GatedMlp {
  @Override
  public void forward(ForwardContext context) {
    SwigluForward gated = unit.between(context, down.base());
    Fp8Cast hidden = down.inputCast(context, new Fp8Source.Gated(gated));
    context.launch(up.gemm(context, up.castInput(context), gated.input(), null).into(hidden));
    Buffer residual =
        addsInput || context.inputCount() > 1 ? context.input(context.inputCount() - 1) : null;
    context.launch(down.gemm(context, hidden.target(), context.output(), residual).simplified());
  }

  @Override
  public void backward(BackwardContext context) {
    SwigluForward gated = unit.between(context, down.base());
    Fp8Linear.OutputGradient incoming = down.castOutputGradient(context);
    Buffer ofHidden = context.scratch(context.type(), gated.output().elements());
    Fp8Tensor hidden =
        down.isTrained() ? down.input(context).withColumns(Fp8Linear.bytes(context)) : null;
    Fp8Cast ofGateAndUp =
        up.gradientCast(
            context, new Fp8Source.GatedGradient(new SwigluBackward(gated, ofHidden), hidden));
    context.launch(
        down.inputGradient(context, incoming, new Accumulator(ofHidden, null)).into(ofGateAndUp));
    down.weightGradient(context, () -> Objects.requireNonNull(hidden), incoming);
    up.backward(context, up.take(context, ofGateAndUp.target()), () -> inputGradient(context));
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
}
