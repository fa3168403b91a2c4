package io.zero4j.graph.node;

import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.op.Fp8Cast;
import io.zero4j.graph.op.Fp8Source;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.Parameter;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * The two GEMMs of a frozen linear layer without a bias, for a node that has fused it.
 *
 * @param node which holds the layer's weights as they are, in 4 bits or in FP8
 */
public record FrozenLinear(Node node, Linear shape) {
  /**
   * A GEMM's left operand.
   *
   * @param cast what must have filled it, for a layer in FP8
   */
  record Operand(Matrix matrix, @Nullable Fp8Cast cast) {
    /** For values that are written already. */
    Operand filled(NodeContext context) {
      if (cast != null) {
        context.launch(cast);
      }
      return this;
    }
  }

  /** Empty for any other kind of node. */
  public static Optional<FrozenLinear> of(Node node) {
    Linear shape =
        switch (node) {
          case Linear plain -> plain;
          case QuantizedLinear quantized -> quantized.base();
          case Fp8Linear fp8 when fp8.norm() == null -> fp8.base();
          default -> null;
        };
    return shape != null
            && shape.biases().isEmpty()
            && node.parameters().stream().allMatch(Parameter::isFrozen)
        ? Optional.of(new FrozenLinear(node, shape))
        : Optional.empty();
  }

  Operand input(NodeContext context, Buffer values) {
    return node instanceof Fp8Linear fp8
        ? castBy(fp8.inputCast(context, new Fp8Source.Plain(values)))
        : new Operand(Matrix.of(values, shape.inputs()), null);
  }

  Operand outputGradient(NodeContext context, Buffer values) {
    return node instanceof Fp8Linear fp8
        ? castBy(fp8.gradientCast(context, new Fp8Source.Plain(values)))
        : new Operand(Matrix.of(values, shape.outputs()), null);
  }

  private static Operand castBy(Fp8Cast cast) {
    return new Operand(cast.target().matrix(), cast);
  }

  void forward(NodeContext context, Operand input, Buffer result, @Nullable Buffer addend) {
    context.launch(new Gemm(input.matrix, weights(context, false), result, null, addend));
  }

  void backward(NodeContext context, Operand gradient, Buffer result, boolean adds) {
    context.launch(
        new Gemm(gradient.matrix, weights(context, true), result, null, adds ? result : null));
  }

  /** The right operand of either GEMM. */
  private Matrix weights(NodeContext context, boolean backward) {
    if (node instanceof Fp8Linear fp8) {
      return fp8.weight(context, backward);
    }
    Matrix weight =
        shape.weight(
            node instanceof QuantizedLinear quantized
                ? quantized.decoded(context)
                : context.weights(shape.weights()));
    return backward ? weight.transpose() : weight;
  }
}
