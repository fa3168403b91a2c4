package io.zero4j.graph.op;

import java.util.List;
import java.util.stream.IntStream;

/**
 * Another order for the axes of a tensor.
 *
 * @param sizes of the tensor as it lies
 * @param order for each axis of the result, which of those it is
 */
public record AxisPermutation(List<Integer> sizes, List<Integer> order) {
  public AxisPermutation {
    sizes = List.copyOf(sizes);
    order = List.copyOf(order);
    if (!order.stream().sorted().toList().equals(axes(sizes.size()))) {
      throw new IllegalArgumentException(order + " is no order for the axes of " + sizes);
    }
  }

  private static List<Integer> axes(int count) {
    return IntStream.range(0, count).boxed().toList();
  }

  public List<Integer> resultSizes() {
    return order.stream().map(sizes::get).toList();
  }

  public AxisPermutation inverse() {
    return new AxisPermutation(
        resultSizes(), axes(order.size()).stream().map(order::indexOf).toList());
  }

  /** Whether every element stays where it is. */
  public boolean isIdentity() {
    List<Integer> moved = order.stream().filter(axis -> sizes.get(axis) > 1).toList();
    return moved.equals(moved.stream().sorted().toList());
  }

  public int elements() {
    return elementsFrom(0);
  }

  /** For each axis of the result, the distance between its entries as they lie. */
  List<Integer> strides() {
    return order.stream().map(axis -> elementsFrom(axis + 1)).toList();
  }

  private int elementsFrom(int axis) {
    return sizes.stream().skip(axis).reduce(1, Math::multiplyExact);
  }
}
