package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.BackwardContext.Accumulator;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.FusedGemm;
import io.zero4j.graph.op.LowRankTerm;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A {@link Linear} or a {@link QuantizedLinear} whose GEMMs take on other work: that of its
 * adapters, or within a {@link Bf16Mlp} that of the gated unit.
 *
 * @param codes empty unless the weights are quantized
 */
public record Bf16Linear(Linear base, List<Parameter> codes, @Nullable FusedAdapters adapters)
    implements Node {
  /** Empty for any other kind of node. */
  public static Optional<Bf16Linear> of(Node node) {
    return Optional.ofNullable(
        switch (node) {
          case Linear plain -> new Bf16Linear(plain, List.of(), null);
          case QuantizedLinear quantized ->
              new Bf16Linear(quantized.base(), quantized.codes(), null);
          case Bf16Linear already -> already;
          default -> null;
        });
  }

  @Override
  public Shape shape(List<Shape> inputs) {
    return base.shape(inputs);
  }

  @Override
  public List<Parameter> parameters() {
    return Stream.of(
            codes.isEmpty() ? base.weights() : codes,
            base.biases(),
            FusedAdapters.parameters(adapters))
        .flatMap(List::stream)
        .toList();
  }

  @Override
  public long flops(List<Shape> inputs) {
    return base.flops(inputs) + FusedAdapters.flops(adapters, inputs.getFirst());
  }

  @Override
  public void forward(ForwardContext context) {
    Buffer residual = context.inputCount() > 1 ? context.input(1) : null;
    context.launch(gemm(context, context.input(0), context.output(), residual).simplified());
  }

  /** Launches what must come before the GEMM. */
  FusedGemm gemm(ForwardContext context, Buffer values, Buffer result, @Nullable Buffer residual) {
    Matrix input = Matrix.of(values, base.inputs());
    LowRankTerm term = adapters == null ? null : adapters.forward(context, input);
    Buffer bias = base.biases().isEmpty() ? null : context.weights(base.biases());
    return new FusedGemm(new Gemm(input, weight(context), result, bias, residual), term);
  }

  @Override
  public void backward(BackwardContext context) {
    backward(context, context.outputGradient());
    if (context.inputCount() > 1) {
      context.addInputGradient(1, context.outputGradient());
    }
  }

  /** Makes the gradients of all parameters and of input 0. */
  void backward(BackwardContext context, Buffer ofOutput) {
    OutputGradient gradient = take(context, ofOutput);
    context.withInput(0, input -> weightGradients(context, input, gradient));
    if (context.needsGradient(0)) {
      context.launch(inputGradient(context, gradient, context.accumulator(0)).simplified());
    }
  }

  /** Makes the gradients that do not need the input. */
  OutputGradient take(BackwardContext context, Buffer ofOutput) {
    Matrix values = Matrix.of(ofOutput, base.outputs());
    context.biasGradient(base.biases(), ofOutput);
    return new OutputGradient(values, adapters == null ? null : adapters.backward(context, values));
  }

  /** The output's gradient, and what the adapters add to the input's. */
  record OutputGradient(Matrix values, @Nullable LowRankTerm ofAdapters) {}

  FusedGemm inputGradient(BackwardContext context, OutputGradient gradient, Accumulator sum) {
    return new FusedGemm(
        new Gemm(gradient.values, weight(context).transpose(), sum.buffer(), null, sum.addend()),
        gradient.ofAdapters);
  }

  void weightGradients(BackwardContext context, Buffer values, OutputGradient gradient) {
    Matrix input = Matrix.of(values, base.inputs());
    base.weightGradient(context, input, gradient.values);
    if (adapters != null && gradient.ofAdapters != null) {
      adapters.downGradient(context, input, gradient.ofAdapters);
    }
  }

  private Matrix weight(NodeContext context) {
    return base.weight(
        codes.isEmpty()
            ? context.weights(base.weights())
            : QuantizedLinear.decoded(context, base.weights(), codes));
  }
}
