package io.zero4j.graph.tensor;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Layers;
import io.zero4j.graph.Node;
import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;

/** A function of each element of one input, or of two whose shapes broadcast as NumPy's do. */
public record Elementwise(ScalarFunction function, float constant) implements Node {
  /** Applies a function, under its own name. */
  public static Value of(Layers layers, ScalarFunction function, double constant, Value... inputs) {
    return layers.apply(
        function.name().toLowerCase(Locale.ROOT),
        new Elementwise(function, (float) constant),
        inputs);
  }

  public static Value of(Layers layers, ScalarFunction function, Value... inputs) {
    return of(layers, function, 0, inputs);
  }

  @Override
  public Shape shape(List<Shape> inputs) {
    if (inputs.size() != function.gradients.size()
        || inputs.stream().anyMatch(input -> input.classes() > 0)) {
      throw new BadInputException("it needs " + function.gradients.size() + " inputs of numbers");
    }
    return Shape.of(broadcast(inputs.getFirst().sizes(), inputs.getLast().sizes()));
  }

  /** An input may have stayed in fp32. */
  @Override
  public boolean takesIntegers(int input) {
    return true;
  }

  /**
   * The sizes that both repeat to.
   *
   * @throws BadInputException if there are none
   */
  public static List<Integer> broadcast(List<Integer> left, List<Integer> right) {
    List<Integer> sizes = new ArrayList<>();
    for (int back = Math.max(left.size(), right.size()); back > 0; back--) {
      int one = back <= left.size() ? left.get(left.size() - back) : 1;
      int other = back <= right.size() ? right.get(right.size() - back) : 1;
      if (one != other && one != 1 && other != 1) {
        throw new BadInputException("the sizes " + left + " and " + right + " do not broadcast");
      }
      sizes.add(Math.max(one, other));
    }
    return sizes;
  }

  @Override
  public void forward(ForwardContext context) {
    Shape shape = shapeIn(context);
    Operand[] inputs =
        IntStream.range(0, context.inputCount())
            .mapToObj(i -> like(context, i, context.input(i), shape))
            .toArray(Operand[]::new);
    MapReduce.sum(
        context, function.value, constant, Operand.of(context, context.output(), shape), inputs);
  }

  @Override
  public void backward(BackwardContext context) {
    Shape shape = shapeIn(context);
    Operand incoming = Operand.of(context, context.outputGradient(), shape);
    for (int input = 0; input < context.inputCount(); input++) {
      Term slope = function.gradients.get(input);
      if (!context.needsGradient(input)) {
        continue;
      }
      if (slope.equals(ScalarFunction.Slopes.ONE)
          && context.inputShape(input).elements() == shape.elements()) {
        context.addInputGradient(input, incoming.buffer());
        continue;
      }
      // An input that the slope does not name need not be kept for it.
      Operand a = slope.names("a") ? like(context, 0, context.input(0), shape) : incoming;
      Operand b = slope.names("b") ? like(context, 1, context.input(1), shape) : incoming;
      Operand gradient = like(context, input, context.inputGradient(input), shape);
      MapReduce.sum(context, slope, constant, gradient, a, b, incoming);
    }
  }

  private Shape shapeIn(NodeContext context) {
    return shape(IntStream.range(0, context.inputCount()).mapToObj(context::inputShape).toList());
  }

  private static Operand like(NodeContext context, int input, Buffer buffer, Shape result) {
    return Operand.of(context, buffer, context.inputShape(input), result.sizes().size());
  }
}
