package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.op.Pointwise;
import java.util.List;

/** The activations whose derivative follows from their output. */
public enum Activation implements Node {
  RELU(Pointwise.Formula.RELU, Pointwise.Formula.RELU_GRADIENT),
  TANH(Pointwise.Formula.TANH, Pointwise.Formula.TANH_GRADIENT),
  SIGMOID(Pointwise.Formula.SIGMOID, Pointwise.Formula.SIGMOID_GRADIENT);

  private final Pointwise.Formula function;
  private final Pointwise.Formula gradient;

  Activation(Pointwise.Formula function, Pointwise.Formula gradient) {
    this.function = function;
    this.gradient = gradient;
  }

  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(new Pointwise(function, context.input(0), context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    context.launch(
        new Pointwise(
            gradient, context.output(), context.outputGradient(), context.inputGradient(0)));
  }
}
