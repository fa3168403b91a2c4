package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Matrix;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * {@code input * weight + bias}, plus a second input as the residual if there is one, in one GEMM.
 *
 * @param weights of layers that take the same input, whose outputs it writes side by side
 * @param biases one for each weight, or none
 * @param transposed whether the one weight has a row for each input, and not for each output
 */
public record Linear(List<Parameter> weights, List<Parameter> biases, boolean transposed)
    implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    for (Parameter weight : weights) {
      Shapes.require(weight.shape().size() == 2, "its weight %s is no matrix", weight);
    }
    Shapes.require(
        inputs.getFirst().width() == inputs(),
        "its weight %s needs a last size of %d",
        weights.getFirst(),
        inputs());
    return inputs.getFirst().withWidth(Math.toIntExact(outputs()));
  }

  @Override
  public List<Parameter> parameters() {
    return Stream.concat(weights.stream(), biases.stream()).toList();
  }

  /** Whether its weight is a table with rows of padding, which a GEMM here passes over. */
  public boolean isPadded() {
    return weights.getLast().paddedElements() > weights.getLast().elements();
  }

  @Override
  public long flops(List<Shape> inputs) {
    return 2 * outputs() * inputs.getFirst().elements();
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(gemm(context, context.weights(weights)));
  }

  Gemm gemm(ForwardContext context, Buffer stored) {
    Matrix input = Matrix.of(context.input(0), inputs());
    Matrix weight = weight(stored);
    Buffer bias = biases.isEmpty() ? null : context.weights(biases);
    Buffer residual = context.inputCount() > 1 ? context.input(1) : null;
    return new Gemm(input, weight, context.output(), bias, residual);
  }

  @Override
  public void backward(BackwardContext context) {
    backward(context, context.outputGradient(), () -> context.weights(weights));
  }

  void backward(BackwardContext context, Buffer gradient, Supplier<Buffer> stored) {
    Matrix incoming = Matrix.of(gradient, outputs());
    context.biasGradient(biases, incoming.buffer());
    context.withInput(0, input -> weightGradient(context, Matrix.of(input, inputs()), incoming));
    if (context.needsGradient(0)) {
      BackwardContext.Accumulator sum = context.accumulator(0);
      context.launch(
          new Gemm(incoming, weight(stored.get()).transpose(), sum.buffer(), null, sum.addend()));
    }
    if (context.inputCount() > 1) {
      context.addInputGradient(1, incoming.buffer());
    }
  }

  /** Runs aside, since nothing in backward reads its result. */
  void weightGradient(BackwardContext context, Matrix input, Matrix incoming) {
    context.gradient(
        weights,
        gradient -> {
          if (isPadded() && !gradient.add()) {
            context.launchAside(new Clear(gradient.buffer()));
          }
          Buffer to = unpadded(gradient.buffer());
          Buffer earlier = gradient.add() ? to : null;
          context.launchAside(
              transposed
                  ? new Gemm(input.transpose(), incoming, to, null, earlier)
                  : new Gemm(incoming.transpose(), input, to, null, earlier));
        });
  }

  /** The weights, as inputs by outputs. */
  Matrix weight(Buffer all) {
    Matrix stored = Matrix.of(unpadded(all), transposed ? outputs() : inputs());
    return transposed ? stored : stored.transpose();
  }

  private Buffer unpadded(Buffer matrix) {
    return matrix.slice(0, inputs() * outputs());
  }

  long inputs() {
    return weights.getFirst().shape().get(transposed ? 0 : 1);
  }

  long outputs() {
    long outputs = 0;
    for (Parameter weight : weights) {
      outputs += weight.shape().get(transposed ? 1 : 0);
    }
    return outputs;
  }
}
