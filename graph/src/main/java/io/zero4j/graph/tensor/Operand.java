package io.zero4j.graph.tensor;

import io.zero4j.graph.NodeContext;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.Buffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** A buffer as a row-major tensor. Along an axis of size 1 it repeats, or is reduced to. */
record Operand(Buffer buffer, List<Integer> sizes) {
  Operand {
    if (sizes.stream().mapToLong(size -> size).reduce(1, (a, b) -> a * b) != buffer.elements()) {
      throw new IllegalArgumentException(buffer + " is not " + sizes);
    }
  }

  /** All samples of a shape, with axes of size 1 before it to make up {@code rank}. */
  static Operand of(NodeContext context, Buffer buffer, Shape shape, int rank) {
    List<Integer> sizes = new ArrayList<>(List.of(context.batch()));
    sizes.addAll(Collections.nCopies(rank - shape.sizes().size(), 1));
    sizes.addAll(shape.sizes());
    return new Operand(buffer, sizes);
  }

  static Operand of(NodeContext context, Buffer buffer, Shape shape) {
    return of(context, buffer, shape, shape.sizes().size());
  }

  /** Another buffer of the same sizes. */
  Operand with(Buffer other) {
    return new Operand(other, sizes);
  }
}
