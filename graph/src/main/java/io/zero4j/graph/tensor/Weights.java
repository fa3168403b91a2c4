package io.zero4j.graph.tensor;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.Parameter;
import java.util.List;

/** A parameter as a value, of which each sample gets a copy. */
public record Weights(Parameter parameter) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    return Shape.of(parameter.shape().stream().map(Math::toIntExact).toList());
  }

  @Override
  public List<Parameter> parameters() {
    return List.of(parameter);
  }

  @Override
  public void forward(ForwardContext context) {
    Buffer weights = context.weights(parameter).slice(0, parameter.elements());
    MapReduce.sum(context, Term.SCALED, 1, copies(context, context.output()), once(weights));
  }

  @Override
  public void backward(BackwardContext context) {
    Operand gradient = once(context.parameterGradient(parameter));
    MapReduce.sum(context, Term.SCALED, 1, gradient, copies(context, context.outputGradient()));
  }

  private Operand once(Buffer buffer) {
    return new Operand(buffer, List.of(1, Math.toIntExact(parameter.elements())));
  }

  private Operand copies(NodeContext context, Buffer buffer) {
    return Operand.of(context, buffer, Shape.of(Math.toIntExact(parameter.elements())));
  }
}
