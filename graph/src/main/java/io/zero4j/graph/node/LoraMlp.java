package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.FinishSums;
import io.zero4j.graph.op.LoraSwiglu;
import io.zero4j.graph.op.LoraSwigluBackward;
import io.zero4j.graph.op.LoraSwigluForward;
import io.zero4j.graph.op.PartialSums;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.stream.Stream;

/**
 * Two frozen layers with adapters, and a gated unit between them whose kernels do the adapters'
 * work on the wide tensors. Its inputs are the first layer's input, that times its adapters' A, and
 * the residual if there is one.
 */
public record LoraMlp(
    FrozenLinear up, LoraUp upAdapters, GatedLinearUnit unit, FrozenLinear down, LoraUp downAdapter)
    implements Node {
  private static final int LOW_RANK = 1;
  private static final int RESIDUAL = 2;

  @Override
  public Shape shape(List<Shape> inputs) {
    return down.shape().shape(hidden(inputs));
  }

  private List<Shape> hidden(List<Shape> inputs) {
    return List.of(unit.shape(List.of(up.shape().shape(inputs))));
  }

  @Override
  public List<Parameter> parameters() {
    return Stream.of(
            up.node().parameters(),
            upAdapters.parameters(),
            down.node().parameters(),
            List.of(downA()),
            downAdapter.parameters())
        .flatMap(List::stream)
        .toList();
  }

  private Parameter downA() {
    return downAdapter.adapter().down();
  }

  @Override
  public long flops(List<Shape> inputs) {
    Shape hidden = hidden(inputs).getFirst();
    int rank = downAdapter.adapter().rank();
    return up.shape().flops(inputs)
        + upAdapters.flops(List.of(inputs.get(LOW_RANK)))
        + down.shape().flops(List.of(hidden))
        + 2L * rank * hidden.elements()
        + downAdapter.flops(List.of(hidden.withWidth(rank)));
  }

  @Override
  public void forward(ForwardContext context) {
    Buffer wide = wide(context);
    up.forward(context, up.input(context, context.input(0)).filled(context), wide, null);

    LoraSwiglu gated = gated(context, wide);
    Buffer hidden = context.scratch(context.type(), wide.elements() / 2);
    FrozenLinear.Operand input = down.input(context, hidden);
    PartialSums shares = LoraSwigluForward.allocate(Shapes.floats(context), gated);
    context.launch(new LoraSwigluForward(gated, hidden, input.cast(), shares));
    context.launch(FinishSums.of(shares, projected(context), false));

    Buffer addend = context.scratch(context.type(), context.output().elements());
    Buffer residual = context.inputCount() > RESIDUAL ? context.input(RESIDUAL) : null;
    downAdapter.forward(context, projected(context), addend, residual);
    down.forward(context, input, context.output(), addend);
  }

  @Override
  public void backward(BackwardContext context) {
    Buffer incoming = context.outputGradient();
    Buffer wide = context.copy(wide(context));
    Buffer ofProjected = context.scratch(context.type(), projected(context).elements());
    Buffer ofHidden = context.scratch(context.type(), wide.elements() / 2);
    downAdapter.backward(context, projected(context), ofProjected);
    down.backward(context, down.outputGradient(context, incoming).filled(context), ofHidden, false);

    LoraSwiglu gated = gated(context, wide);
    FrozenLinear.Operand ofWide = up.outputGradient(context, wide);
    LoraSwigluBackward.Sums sums = LoraSwigluBackward.Sums.allocate(Shapes.floats(context), gated);
    context.launch(new LoraSwigluBackward(gated, ofHidden, ofProjected, ofWide.cast(), sums));
    context.launch(FinishSums.of(sums.lowRank(), context.inputGradient(LOW_RANK), false));
    finish(context, sums.up(), upAdapters.parameters());
    finish(context, sums.down(), List.of(downA()));

    if (context.needsGradient(0)) {
      BackwardContext.Accumulator sum = context.accumulator(0);
      up.backward(context, ofWide, sum.buffer(), sum.adds());
    }
    if (context.inputCount() > RESIDUAL) {
      context.addInputGradient(RESIDUAL, incoming);
    }
  }

  private static void finish(BackwardContext context, PartialSums sums, List<Parameter> weights) {
    context.gradient(
        weights, to -> context.launchAside(FinishSums.of(sums, to.buffer(), to.add())));
  }

  private LoraSwiglu gated(NodeContext context, Buffer wide) {
    return new LoraSwiglu(
        wide,
        Math.toIntExact(down.shape().inputs()),
        unit.gelu(),
        context.input(LOW_RANK),
        context.weights(upAdapters.parameters()),
        upAdapters.adapter().scale(),
        context.weights(downA()));
  }

  /** The first layer's output, without that of its adapters. */
  private Buffer wide(NodeContext context) {
    return context.saved(
        "gate and up", context.type(), Fp8Linear.rows(context) * up.shape().outputs());
  }

  /** The unit's output times the second adapter's A. */
  private Buffer projected(NodeContext context) {
    return context.saved(
        "low rank", context.type(), Fp8Linear.rows(context) * downAdapter.adapter().rank());
  }
}
