package io.zero4j.graph.node;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import java.util.Collections;
import java.util.List;

/** The same memory in other sizes, of which one may be -1 for whatever is left. */
public record Reshape(List<Integer> sizes) implements Node {
  @Override
  public Shape shape(List<Shape> inputs) {
    long elements = inputs.getFirst().elements();
    double given = sizes.stream().mapToDouble(Math::abs).reduce(1, (a, b) -> a * b);
    int open = Collections.frequency(sizes, -1);
    Shapes.require(
        open == 0 ? given == elements : open == 1 && elements % given == 0,
        "a sample's %d elements do not make %s",
        elements,
        sizes);
    return Shape.of(
        sizes.stream().map(size -> size == -1 ? (int) (elements / given) : size).toList());
  }

  @Override
  public void forward(ForwardContext context) {
    context.setOutput(context.input(0));
  }

  @Override
  public void backward(BackwardContext context) {
    context.addInputGradient(0, context.outputGradient());
  }
}
