package io.zero4j.nd4j.samediff.lower;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import io.zero4j.graph.cnn.Rearrange;
import io.zero4j.graph.op.AxisPermutation;
import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Moves axes. Moves that undo each other go, so NCHW images stay channels last between ops. */
final class Reshaping {
  private Reshaping() {}

  static List<Integer> sizes(Value value) {
    return value.shape().sizes();
  }

  static int rank(Value value) {
    return sizes(value).size();
  }

  static List<Integer> range(int end) {
    return IntStream.range(0, end).boxed().collect(Collectors.toCollection(ArrayList::new));
  }

  /** Counts a negative axis from the end. */
  static int axis(int axis, int rank) {
    if (axis < -rank || axis >= rank) {
      throw new BadInputException("there is no axis " + axis + " among " + rank);
    }
    return Math.floorMod(axis, rank);
  }

  static Value reshape(Value value, List<Integer> sizes) {
    return sizes.equals(sizes(value))
        ? value
        : value.reshape(sizes.stream().mapToInt(size -> size).toArray());
  }

  static Value permute(Layers layers, Value value, List<Integer> order) {
    if (!order.stream().sorted().toList().equals(range(rank(value)))) {
      throw new BadInputException(order + " is no order for the axes of " + value);
    }
    if (value.node() instanceof Rearrange(AxisPermutation earlier)) {
      return permute(
          layers, value.inputs().getFirst(), order.stream().map(earlier.order()::get).toList());
    }
    AxisPermutation moves = new AxisPermutation(sizes(value), order);
    return moves.isIdentity()
        ? reshape(value, moves.resultSizes())
        : layers.apply("permute", new Rearrange(moves), value);
  }

  /** Moves one axis, and leaves the others in their order. */
  static Value move(OpCall call, Value value, int from, int to) {
    List<Integer> order = range(rank(value));
    order.add(axis(to, rank(value)), order.remove(/* index */ axis(from, rank(value))));
    return permute(call.layers(), value, order);
  }

  /** Applies a function of single elements before a change of axes that all its inputs share. */
  static Value under(OpCall call, List<Value> inputs, Function<Value[], Value> function) {
    if (inputs.getFirst().node() instanceof Rearrange first
        && inputs.stream().allMatch(input -> input.node().equals(first))) {
      Value[] unmoved =
          inputs.stream().map(input -> input.inputs().getFirst()).toArray(Value[]::new);
      return call.apply(first, function.apply(unmoved));
    }
    return function.apply(inputs.toArray(Value[]::new));
  }

  /** A vector as it broadcasts along one axis of a tensor of this rank. */
  static Value along(Value vector, int axis, int rank) {
    return reshape(
        vector, range(rank).stream().map(each -> each == axis(axis, rank) ? -1 : 1).toList());
  }
}
