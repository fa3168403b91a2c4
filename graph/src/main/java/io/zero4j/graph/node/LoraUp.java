package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.BlockDiagonal;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.Parameter;
import java.util.List;

/**
 * The second half of adapters of one rank and scale, plus a second input as the residual if there
 * is one. Their matrices are spread over the diagonal of one, so that a single GEMM serves all.
 *
 * @param outputs of the stacked layer, in which those without an adapter get zeros
 */
public record LoraUp(List<Part> parts, int outputs) implements Node {
  /** An adapter, and where its layer's outputs start among the stack's. */
  public record Part(LoraAdapter adapter, int firstOutput) {}

  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst().withWidth(outputs);
  }

  @Override
  public List<Parameter> parameters() {
    return parts.stream().map(part -> part.adapter.up()).toList();
  }

  @Override
  public long flops(List<Shape> inputs) {
    return 2
        * inputs.getFirst().elements()
        / parts.size()
        * parts.stream().mapToLong(part -> part.adapter.outputs()).sum();
  }

  /** The first, whose rank and scale are those of all. */
  public LoraAdapter adapter() {
    return parts.getFirst().adapter;
  }

  @Override
  public void forward(ForwardContext context) {
    Buffer residual = context.inputCount() > 1 ? context.input(1) : null;
    Matrix diagonal = diagonal(context);
    context.launch(
        new BlockDiagonal(
            blocks(),
            context.weights(parameters()),
            diagonal.buffer(),
            BlockDiagonal.Direction.SPREAD));
    context.launch(
        new Gemm(
            Matrix.of(context.input(0), width()),
            diagonal.transpose(),
            context.output(),
            null,
            residual));
  }

  @Override
  public void backward(BackwardContext context) {
    Buffer input = context.input(0);
    Matrix incoming = Matrix.of(context.outputGradient(), outputs);
    context.gradient(
        parameters(),
        gradient -> {
          Buffer whole = context.scratch(context.type(), (long) outputs * width());
          context.launchAside(new Gemm(incoming.transpose(), Matrix.of(input, width()), whole));
          context.launchAside(
              new BlockDiagonal(
                  blocks(),
                  gradient.buffer(),
                  whole,
                  gradient.add() ? BlockDiagonal.Direction.ADD : BlockDiagonal.Direction.COLLECT));
        });
    context.launch(new Gemm(incoming, diagonal(context), context.inputGradient(0)));
    if (context.inputCount() > 1) {
      context.addInputGradient(1, context.outputGradient());
    }
  }

  private Matrix diagonal(NodeContext context) {
    return Matrix.of(context.saved("diagonal", context.type(), (long) outputs * width()), width());
  }

  BlockDiagonal.Blocks blocks() {
    return new BlockDiagonal.Blocks(
        parts.stream().map(Part::firstOutput).toList(),
        parts.stream().map(part -> part.adapter.outputs()).toList(),
        adapter().rank(),
        adapter().scale());
  }

  private int width() {
    return parts.size() * adapter().rank();
  }
}
