package io.zero4j.nd4j.samediff.lower;

import static io.zero4j.nd4j.samediff.lower.Reshaping.axis;
import static io.zero4j.nd4j.samediff.lower.Reshaping.rank;
import static io.zero4j.nd4j.samediff.lower.Reshaping.reshape;
import static io.zero4j.nd4j.samediff.lower.Reshaping.sizes;

import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Concat;
import io.zero4j.graph.node.Embedding;
import io.zero4j.graph.tensor.Expand;
import io.zero4j.graph.tensor.ScalarFunction;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** The ops that only move, pick or repeat elements. */
final class ShapeOps {
  /** A reshape's first argument may be its order, as a negated letter. */
  private static final int ROW_MAJOR = -'c';

  private static final int COLUMN_MAJOR = -'f';

  /** A strided slice's masks come before its bounds, in this order. */
  private static final int OPEN_BEGIN = 0;

  private static final int ELLIPSIS = 1;
  private static final int OPEN_END = 2;
  private static final int NEW_AXIS = 3;
  private static final int SHRINK = 4;
  private static final int MASKS = 5;

  private ShapeOps() {}

  static void addTo(OpTable table) {
    table.add("reshape", ShapeOps::reshaped);
    table.add("permute", ShapeOps::permuted);
    table.add("transpose", ShapeOps::permuted);
    table.add("expand_dims", call -> withAxis(call.input(0), call.inputOrIntegers().getFirst()));
    table.add("squeeze", call -> withoutAxes(call.input(0), call.inputOrIntegers()));
    table.add("concat", ShapeOps::concatenated);
    table.add("stack", ShapeOps::stacked);
    table.add("unstack", call -> entry(call.input(0), call.integer(0, 0), call.output()));
    table.add("slice", ShapeOps::sliced);
    table.add("strided_slice", ShapeOps::stridedSlice);
    table.add("tile", ShapeOps::tiled);
    table.add("gather", ShapeOps::gathered);
    table.add("onehot", ShapeOps::oneHot);
  }

  private static Value reshaped(OpCall call) {
    OpCall.require(call.integer(0, 0) != COLUMN_MAJOR, "a reshape in column-major order");
    return reshape(
        call.input(0), call.inputOrIntegers().stream().filter(size -> size != ROW_MAJOR).toList());
  }

  private static Value permuted(OpCall call) {
    Value input = call.input(0);
    List<Integer> order =
        call.inputOrIntegers().stream().map(each -> axis(each, rank(input))).toList();
    return Reshaping.permute(
        call.layers(), input, order.isEmpty() ? Reshaping.range(rank(input)).reversed() : order);
  }

  private static Value withAxis(Value value, int axis) {
    List<Integer> sizes = new ArrayList<>(sizes(value));
    sizes.add(axis(axis, sizes.size() + 1), 1);
    return reshape(value, sizes);
  }

  /** No axes stand for all of size 1. */
  static Value withoutAxes(Value value, List<Integer> axes) {
    List<Integer> gone = axes.stream().map(each -> axis(each, rank(value))).toList();
    return reshape(
        value,
        IntStream.range(0, rank(value))
            .filter(axis -> gone.isEmpty() ? sizes(value).get(axis) > 1 : !gone.contains(axis))
            .mapToObj(sizes(value)::get)
            .toList());
  }

  private static Value concatenated(OpCall call) {
    OpCall.require(!call.flag(0, false), "an axis that is a variable");
    return joined(call, call.allInputs(), call.integer(0, 0));
  }

  private static Value stacked(OpCall call) {
    int axis = call.integer(0, 0);
    return joined(call, call.allInputs().stream().map(each -> withAxis(each, axis)).toList(), axis);
  }

  private static Value joined(OpCall call, List<Value> parts, int axis) {
    return parts.size() == 1
        ? parts.getFirst()
        : call.apply(new Concat(axis(axis, rank(parts.getFirst()))), parts.toArray(Value[]::new));
  }

  private static Value entry(Value value, int axis, int index) {
    return withoutAxes(part(value, axis(axis, rank(value)), index, index + 1), List.of(axis));
  }

  private static Value part(Value value, int axis, int first, int end) {
    return first == 0 && end == sizes(value).get(axis)
        ? value
        : value.slice(axis, first, end - first);
  }

  private static Value sliced(OpCall call) {
    Value result = call.input(0);
    int rank = rank(result);
    List<Integer> first = call.inputs() > 1 ? call.fixed(1) : call.integers();
    List<Integer> counts = call.inputs() > 1 ? call.fixed(2) : first.subList(rank, first.size());
    for (int axis = 0; axis < rank; axis++) {
      int end = counts.get(axis) < 0 ? sizes(result).get(axis) : first.get(axis) + counts.get(axis);
      result = part(result, axis, first.get(axis), end);
    }
    return result;
  }

  private static Value stridedSlice(OpCall call) {
    List<Integer> bounds = new ArrayList<>(call.integers().subList(MASKS, call.integers().size()));
    IntStream.range(1, call.inputs()).forEach(input -> bounds.addAll(call.fixed(input)));
    int count = bounds.size() / 3;
    Value result = call.input(0);
    int axis = 0;
    for (int i = 0; i < count; i++) {
      OpCall.require(
          !has(call, ELLIPSIS, i) && bounds.get(2 * count + i) == 1,
          "an ellipsis, or a stride other than 1");
      if (has(call, NEW_AXIS, i)) {
        result = withAxis(result, axis++);
        continue;
      }
      int size = sizes(result).get(axis(axis, rank(result)));
      int first = has(call, OPEN_BEGIN, i) ? 0 : within(bounds.get(i), size);
      if (has(call, SHRINK, i)) {
        result = entry(result, axis, first);
      } else {
        result =
            part(
                result,
                axis++,
                first,
                has(call, OPEN_END, i) ? size : within(bounds.get(count + i), size));
      }
    }
    return result;
  }

  private static boolean has(OpCall call, int mask, int index) {
    return (call.integer(mask, 0) >> index & 1) != 0;
  }

  private static int within(int bound, int size) {
    return Math.clamp(bound < 0 ? (long) bound + size : bound, 0, size);
  }

  private static Value tiled(OpCall call) {
    Value result = call.input(0);
    List<Integer> repeats = call.inputOrIntegers();
    OpCall.require(repeats.size() == rank(result), "other than a count for each axis");
    for (int axis = 0; axis < repeats.size(); axis++) {
      if (repeats.get(axis) != 1) {
        Shape whole = result.shape().withSize(axis, sizes(result).get(axis) * repeats.get(axis));
        Value spread = withAxis(result, axis);
        result =
            reshape(
                call.apply(new Expand(spread.shape().withSize(axis, repeats.get(axis))), spread),
                whole.sizes());
      }
    }
    return result;
  }

  private static Value gathered(OpCall call) {
    int axis = call.inputs() > 2 ? call.fixed(2).getFirst() : call.integer(0, 0);
    if (call.inputs() == 1) {
      List<Integer> indices = call.integers().subList(1, call.integers().size());
      return picked(call, axis, indices, indices.size() == 1 ? List.of() : List.of(indices.size()));
    }
    if (call.graph().isFixed(call.nameOf(1))) {
      return picked(call, axis, call.fixed(1), sizes(call.input(1)));
    }
    List<Integer> table = call.graph().sizesOf(call.nameOf(0));
    OpCall.require(
        axis == 0 && table.size() == 2, "a batch's indices into anything but a matrix's rows");
    Value ids = call.graph().ids(call.nameOf(1), table.getFirst());
    return call.graph()
        .weighted(call, 0, table, (rows, _) -> new Embedding(rows, null, -1), false, ids);
  }

  /** Takes runs of neighbouring indices at once. */
  private static Value picked(
      OpCall call, int anyAxis, List<Integer> indices, List<Integer> shape) {
    Value input = call.input(0);
    int axis = axis(anyAxis, rank(input));
    List<Value> runs = new ArrayList<>();
    for (int first = 0, end = 1; first < indices.size(); end++) {
      if (end == indices.size() || indices.get(end) != indices.get(end - 1) + 1) {
        runs.add(part(input, axis, indices.get(first), indices.get(end - 1) + 1));
        first = end;
      }
    }
    List<Integer> sizes = new ArrayList<>(sizes(input));
    sizes.remove(/* index */ axis);
    sizes.addAll(axis, shape);
    return reshape(joined(call, runs, axis), sizes);
  }

  private static Value oneHot(OpCall call) {
    OpCall.require(call.inputs() == 1, "a depth that is a variable");
    int depth = call.integer(1, 0);
    float[] classes = new float[depth];
    IntStream.range(0, depth).forEach(each -> classes[each] = each);
    List<Integer> sizes = new ArrayList<>(sizes(call.input(0)));
    sizes.add(1);
    Value hot =
        call.each(
            ScalarFunction.SAME,
            call.graph().wholeNumbers(call.nameOf(0), sizes),
            call.constants(Shape.of(depth), classes));
    double off = call.number(1, 0);
    double rise = call.number(0, 1) - off;
    Value scaled =
        off == 0 && rise == 1 ? hot : call.each(ScalarFunction.SHIFT, off, hot.times(rise));
    return Reshaping.move(call, scaled, -1, call.integer(0, -1));
  }
}
