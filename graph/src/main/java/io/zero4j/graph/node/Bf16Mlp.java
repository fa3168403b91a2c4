package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.BackwardContext.Accumulator;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.op.SwigluBackward;
import io.zero4j.graph.op.SwigluForward;
import io.zero4j.runtime.Buffer;

/** A {@link GatedMlp} in bf16, plus a second input as the residual if there is one. */
public record Bf16Mlp(Bf16Linear up, GatedLinearUnit unit, Bf16Linear down) implements GatedMlp {
  @Override
  public void forward(ForwardContext context) {
    SwigluForward gated = unit.between(context, down.base());
    context.launch(up.gemm(context, context.input(0), gated.input(), null).into(gated));
    Buffer residual = context.inputCount() > 1 ? context.input(1) : null;
    context.launch(down.gemm(context, gated.output(), context.output(), residual).simplified());
  }

  @Override
  public void backward(BackwardContext context) {
    SwigluForward kept = unit.between(context, down.base());
    Bf16Linear.OutputGradient incoming = down.take(context, context.outputGradient());
    Buffer gateAndUp = context.copy(kept.input());
    Buffer ofHidden = context.scratch(context.type(), kept.output().elements());
    SwigluBackward gradient =
        new SwigluBackward(
            new SwigluForward(gateAndUp, kept.width(), kept.gelu(), kept.output()), ofHidden);
    context.launch(
        down.inputGradient(context, incoming, new Accumulator(ofHidden, null)).into(gradient));
    down.weightGradients(context, kept.output(), incoming);
    if (context.inputCount() > 1) {
      context.addInputGradient(1, context.outputGradient());
    }
    up.backward(context, gateAndUp);
  }
}
