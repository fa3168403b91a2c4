package io.zero4j.graph.tensor;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Runs a layer's node where its weights are values, or a parameter of another shape, or where the
 * batch is an axis of the values. The node's own parameters are only stand-ins.
 *
 * @param overFirstAxis whether each entry along the first axis of its inputs is a sample to it
 * @param given the stand-ins whose numbers are the last inputs, in this order
 * @param own what the remaining stand-in stands for
 */
public record NodeAdapter(
    Node inner, boolean overFirstAxis, List<Parameter> given, @Nullable Parameter own)
    implements Node {
  public static NodeAdapter overFirstAxis(Node inner, Parameter... given) {
    return new NodeAdapter(inner, true, List.of(given), null);
  }

  /** A stand-in for a value. */
  public static Parameter standIn(String name, long... sizes) {
    return Parameter.of(name, Initializer.constant(0), sizes);
  }

  /** A stand-in for a parameter, with as many elements. */
  public static Parameter standIn(Parameter own, long... sizes) {
    Parameter standIn = standIn(own.name(), sizes);
    return own.isFrozen() ? standIn.frozen() : standIn;
  }

  @Override
  public Shape shape(List<Shape> inputs) {
    int first = inputs.size() - given.size();
    for (Parameter standIn : inner.parameters()) {
      int place = given.indexOf(standIn);
      long elements =
          place >= 0 ? inputs.get(first + place).elements() : own == null ? 0 : own.elements();
      if (elements != standIn.elements()) {
        throw new BadInputException("it needs %s of %s".formatted(standIn.name(), standIn.shape()));
      }
    }
    Shape result = inner.shape(innerShapes(inputs));
    return overFirstAxis
        ? Shape.of(
            Stream.concat(Stream.of(samples(inputs.getFirst())), result.sizes().stream()).toList())
        : result;
  }

  private List<Shape> innerShapes(List<Shape> inputs) {
    return inputs.subList(0, inputs.size() - given.size()).stream().map(this::innerShape).toList();
  }

  Shape innerShape(Shape input) {
    return overFirstAxis ? Shape.of(input.sizes().subList(1, input.sizes().size())) : input;
  }

  /** How many of the inner node's samples one sample holds. */
  int samples(Shape firstInput) {
    return overFirstAxis ? firstInput.sizes().getFirst() : 1;
  }

  @Override
  public List<Parameter> parameters() {
    return own == null ? List.of() : List.of(own);
  }

  @Override
  public boolean takesIntegers(int input) {
    return inner.takesIntegers(input);
  }

  @Override
  public long flops(List<Shape> inputs) {
    return samples(inputs.getFirst()) * inner.flops(innerShapes(inputs));
  }

  @Override
  public void forward(ForwardContext context) {
    inner.forward(new AdaptedContext(this, context));
  }

  @Override
  public void backward(BackwardContext context) {
    inner.backward(new AdaptedContext(this, context));
  }
}
