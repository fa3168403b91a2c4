package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.BackwardContext.Accumulator;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.Fp8Cast;
import io.zero4j.graph.op.Fp8Source;
import io.zero4j.graph.op.Fp8Tensor;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Fp8Format;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.function.LongFunction;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A {@link Linear} whose three GEMMs take FP8 operands, and give bf16.
 *
 * @param norm what the input passes through on its way to FP8
 * @param keepsInput whether forward keeps an FP8 copy of the input for the weight gradient; if not,
 *     backward writes the input again
 * @param guesses two lasting fp32, for the scales of the input and of the output's gradient
 */
public record Fp8Linear(
    Linear base, Fp8Weights weights, @Nullable Norm norm, boolean keepsInput, Buffer guesses)
    implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return base.shape(inputs);
  }

  @Override
  public List<Parameter> parameters() {
    return Stream.of(
            weights.stack(), base.biases(), norm == null ? List.<Parameter>of() : norm.parameters())
        .flatMap(List::stream)
        .toList();
  }

  @Override
  public long flops(List<Shape> inputs) {
    return base.flops(inputs);
  }

  @Override
  public void forward(ForwardContext context) {
    Buffer residual = context.inputCount() > 1 ? context.input(1) : null;
    forward(context, source(context), context.output(), residual);
  }

  /** Input 0, through the norm. */
  Fp8Source source(NodeContext context) {
    Buffer input = context.input(0);
    return norm == null
        ? new Fp8Source.Plain(input)
        : new Fp8Source.Normalized(
            norm.op(context, context.scratch(context.type(), input.elements())));
  }

  void forward(ForwardContext context, Fp8Source source, Buffer result, @Nullable Buffer residual) {
    Fp8Cast input = inputCast(context, source);
    context.launch(input);
    Matrix weight = weight(context, false);
    Buffer bias = base.biases().isEmpty() ? null : context.weights(base.biases());
    context.launch(new Gemm(input.target().matrix(), weight, result, bias, residual));
  }

  Fp8Cast inputCast(NodeContext context, Fp8Source source) {
    Fp8Tensor input = keepsInput && isTrained() ? keptInput(context) : input(context);
    return cast(context, source, input.withRows(bytes(context)), guesses.slice(0, 1));
  }

  /** The right operand of forward's GEMM, or of that for the input's gradient. */
  Matrix weight(NodeContext context, boolean backward) {
    return weights.matrix(context, storedWidth(), base.transposed() != backward).transpose();
  }

  @Override
  public void backward(BackwardContext context) {
    backward(context, castOutputGradient(context), () -> context.accumulator(0));
    if (context.inputCount() > 1) {
      context.addInputGradient(1, context.outputGradient());
    }
  }

  /** Also makes the gradient of the bias, which takes the exact values. */
  Fp8Tensor castOutputGradient(BackwardContext context) {
    context.biasGradient(base.biases(), context.outputGradient());
    return castGradient(context, new Fp8Source.Plain(context.outputGradient()));
  }

  Fp8Tensor castGradient(BackwardContext context, Fp8Source source) {
    Fp8Cast cast = gradientCast(context, source);
    context.launch(cast);
    return cast.target();
  }

  Fp8Cast gradientCast(NodeContext context, Fp8Source source) {
    Fp8Tensor gradient =
        new Fp8Tensor(
                Fp8Format.E5M2,
                rows(context),
                Math.toIntExact(base.outputs()),
                context.scratch(DataType.FP32, 1))
            .withRows(bytes(context));
    gradient = isTrained() ? gradient.withColumns(bytes(context)) : gradient;
    return cast(context, source, gradient, guesses.slice(1, 1));
  }

  /** Makes the gradients of the weights, of the norm's and of input 0. */
  void backward(BackwardContext context, Fp8Tensor gradient, Supplier<Accumulator> inputGradient) {
    if (norm != null) {
      long elements = context.input(0).elements();
      Buffer normalized = context.scratch(context.type(), elements);
      Buffer itsGradient = context.scratch(context.type(), elements);
      inputGradient(context, gradient, new Accumulator(itsGradient, null));
      norm.backward(context, itsGradient, normalized, inputGradient.get());
      weightGradient(context, () -> castAgain(context, normalized), gradient);
      return;
    }
    if (keepsInput) {
      weightGradient(context, () -> keptInput(context), gradient);
    } else {
      context.withInput(
          0, input -> weightGradient(context, () -> castAgain(context, input), gradient));
    }
    if (context.needsGradient(0)) {
      inputGradient(context, gradient, inputGradient.get());
    }
  }

  void inputGradient(BackwardContext context, Fp8Tensor gradient, Accumulator sum) {
    Matrix weight = weight(context, true);
    Buffer earlier = sum.adds() ? sum.buffer() : null;
    context.launch(new Gemm(gradient.matrix(), weight, sum.buffer(), null, earlier));
  }

  /** Asks for the input only if the weights are trained. */
  void weightGradient(BackwardContext context, Supplier<Fp8Tensor> input, Fp8Tensor gradient) {
    context.gradient(
        weights.stack(),
        to -> {
          Matrix inputs = input.get().transposed();
          Matrix outputs = gradient.transposed();
          Buffer earlier = to.add() ? to.buffer() : null;
          context.launchAside(
              base.transposed()
                  ? new Gemm(inputs, outputs.transpose(), to.buffer(), null, earlier)
                  : new Gemm(outputs, inputs.transpose(), to.buffer(), null, earlier));
        });
  }

  private Fp8Tensor castAgain(BackwardContext context, Buffer exact) {
    Fp8Tensor input = input(context).withColumns(bytes(context));
    context.launchAside(new Fp8Cast(new Fp8Source.Plain(exact), input, null));
    return input;
  }

  /** The input's scale, which forward saves, without codes. */
  Fp8Tensor input(NodeContext context) {
    Buffer scale = context.saved("scale for " + base.weights().getFirst().name(), DataType.FP32, 1);
    return new Fp8Tensor(Fp8Format.E4M3, rows(context), Math.toIntExact(base.inputs()), scale);
  }

  private Fp8Tensor keptInput(NodeContext context) {
    return input(context).withColumns(count -> context.saved("FP8 input", DataType.UINT8, count));
  }

  boolean isTrained() {
    return !weights.stack().stream().allMatch(Parameter::isFrozen);
  }

  private int storedWidth() {
    return Math.toIntExact(base.weights().getFirst().shape().getLast());
  }

  static long rows(NodeContext context) {
    return context.input(0).elements() / context.inputShape(0).width();
  }

  static LongFunction<Buffer> bytes(NodeContext context) {
    return count -> context.scratch(DataType.UINT8, count);
  }

  static Fp8Cast cast(NodeContext context, Fp8Source source, Fp8Tensor target, Buffer guess) {
    Buffer maxima = context.scratch(DataType.INT32, Fp8Cast.Search.WORDS);
    return new Fp8Cast(source, target, new Fp8Cast.Search(guess, maxima));
  }
}
