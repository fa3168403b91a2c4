package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.AdapterWeights;
import io.zero4j.graph.op.LowRankGemm;
import io.zero4j.graph.op.LowRankGemm.Product;
import io.zero4j.graph.op.LowRankTerm;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The adapters of a layer whose node does their work. They read the operands of its GEMMs, in FP8
 * if those are, and give each GEMM a low-rank term to add. So they never write a wide tensor.
 *
 * @param down their stacked A's
 */
public record FusedAdapters(Linear down, LoraUp up) {
  /** None, for a layer without adapters. */
  static List<Parameter> parameters(@Nullable FusedAdapters adapters) {
    return adapters == null
        ? List.of()
        : Stream.concat(adapters.down.weights().stream(), adapters.up.parameters().stream())
            .toList();
  }

  static long flops(@Nullable FusedAdapters adapters, Shape input) {
    long weights = parameters(adapters).stream().mapToLong(Parameter::elements).sum();
    return 2 * (input.elements() / input.width()) * weights;
  }

  /** Launches {@code scale * A x}, and returns that times B. */
  LowRankTerm forward(NodeContext context, Matrix input) {
    Buffer lowRank = saved(context, input);
    context.launch(projection(context, input, downs(context.weights(down.weights())), lowRank));
    return term(context, lowRank, ups(context.weights(up.parameters())), up.outputs());
  }

  /** Makes the gradient of B, and returns the adapters' share of the input's gradient. */
  LowRankTerm backward(BackwardContext context, Matrix gradient) {
    Buffer lowRank = saved(context, gradient);
    context.gradient(
        up.parameters(), to -> launchGradient(context, gradient, ups(to.buffer()), lowRank, to));
    Buffer ofLowRank = context.scratch(context.type(), lowRank.elements());
    context.launch(projection(context, gradient, ups(context.weights(up.parameters())), ofLowRank));
    return term(context, ofLowRank, downs(context.weights(down.weights())), down.inputs());
  }

  /** Makes the gradient of A, from what {@link #backward} returned. */
  void downGradient(BackwardContext context, Matrix input, LowRankTerm share) {
    context.gradient(
        down.weights(),
        to -> launchGradient(context, input, downs(to.buffer()), share.values(), to));
  }

  private LowRankGemm projection(
      NodeContext context, Matrix wide, AdapterWeights weights, Buffer lowRank) {
    return LowRankGemm.of(
        Product.PROJECTION, up.adapter().scale(), wide, weights, lowRank, Shapes.floats(context));
  }

  private static void launchGradient(
      BackwardContext context,
      Matrix wide,
      AdapterWeights sums,
      Buffer lowRank,
      Lease.Gradient to) {
    Product product = to.add() ? Product.ADDED_GRADIENT : Product.GRADIENT;
    context.launchAside(LowRankGemm.of(product, 1, wide, sums, lowRank, Shapes.floats(context)));
  }

  private static LowRankTerm term(
      NodeContext context, Buffer lowRank, AdapterWeights weights, long columns) {
    return LowRankTerm.of(
        lowRank, weights, columns, count -> context.scratch(context.type(), count));
  }

  private AdapterWeights downs(Buffer values) {
    return AdapterWeights.down(values, Math.toIntExact(down.inputs()));
  }

  private AdapterWeights ups(Buffer values) {
    return AdapterWeights.up(values, up.blocks());
  }

  private Buffer saved(NodeContext context, Matrix wide) {
    return context.saved(
        "low rank of " + down.weights().getFirst().name(),
        context.type(),
        wide.rows() * down.outputs());
  }
}
