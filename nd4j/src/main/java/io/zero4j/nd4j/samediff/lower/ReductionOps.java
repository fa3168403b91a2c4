package io.zero4j.nd4j.samediff.lower;

import static io.zero4j.graph.tensor.ScalarFunction.ABS;
import static io.zero4j.graph.tensor.ScalarFunction.ADD;
import static io.zero4j.graph.tensor.ScalarFunction.MULTIPLY;
import static io.zero4j.graph.tensor.ScalarFunction.POWER;
import static io.zero4j.graph.tensor.ScalarFunction.SHIFT;
import static io.zero4j.graph.tensor.ScalarFunction.SQUARE;
import static io.zero4j.graph.tensor.ScalarFunction.SUBTRACT;
import static io.zero4j.nd4j.samediff.lower.Reshaping.rank;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.Gain;
import io.zero4j.graph.node.Norm;
import io.zero4j.graph.node.Softmax;
import io.zero4j.graph.tensor.LogSoftmax;
import io.zero4j.graph.tensor.NodeAdapter;
import io.zero4j.graph.tensor.Reduce;
import io.zero4j.graph.tensor.SkipFlatRows;
import io.zero4j.sharding.Parameter;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import org.nd4j.linalg.api.ops.BaseReduceOp;
import org.nd4j.linalg.api.ops.impl.summarystats.Variance;

/** Reductions, and the softmaxes and norms that are made of them. */
final class ReductionOps {
  /** ND4J adds nothing to a variance, and makes 0 of 0 / 0. So does this, within rounding. */
  private static final float TINY_VARIANCE = 1e-24f;

  /** A value with some of its axes. Its results keep those, with a size of 1. */
  private record Over(OpCall call, Value input, List<Integer> axes) {
    /** None stand for all. */
    static Over of(OpCall call, List<Integer> axes) {
      Value input = call.input(0);
      return new Over(
          call,
          input,
          axes.isEmpty() || axes.getFirst() == Integer.MAX_VALUE
              ? Reshaping.range(rank(input))
              : axes.stream().map(axis -> Reshaping.axis(axis, rank(input))).distinct().toList());
    }

    long count() {
      return axes.stream().mapToLong(Reshaping.sizes(input)::get).reduce(1, (a, b) -> a * b);
    }

    Value sum(Value terms, double scale) {
      return call.apply(Reduce.sum(axes, scale), terms);
    }

    Value mean(Value terms) {
      return sum(terms, 1.0 / count());
    }

    Value squares() {
      return sum(call.each(SQUARE, input), 1);
    }

    /** The same for a norm. ND4J gives elements without variance no gradient. */
    Over toNormalize() {
      return new Over(call, call.apply(new SkipFlatRows(axes), input), axes);
    }

    Value centred() {
      return call.each(SUBTRACT, input, mean(input));
    }

    Value variance() {
      // ND4J trains on a copy of the graph, in which every var is corrected. A std stays as it is.
      Variance op = (Variance) call.op().getOp();
      boolean corrected =
          op.isBiasCorrected() || (call.graph().training && op.opName().equals("var"));
      return sum(call.each(SQUARE, centred()), 1.0 / Math.max(1, count() - (corrected ? 1 : 0)));
    }

    Value standardized() {
      Value centred = centred();
      Value variance = mean(call.each(SQUARE, centred));
      return call.each(
          MULTIPLY, centred, call.each(POWER, -0.5, call.each(SHIFT, TINY_VARIANCE, variance)));
    }
  }

  private ReductionOps() {}

  static void addTo(OpTable table) {
    add(table, "reduce_sum", over -> over.sum(over.input, 1));
    add(table, "reduce_mean", over -> over.mean(over.input));
    add(table, "reduce_max", over -> over.call.apply(Reduce.max(over.axes), over.input));
    add(
        table,
        "reduce_min",
        over -> over.call.apply(Reduce.max(over.axes), over.input.times(-1)).times(-1));
    add(table, "reduce_norm1", over -> over.sum(over.call.each(ABS, over.input), 1));
    add(table, "reduce_sqnorm", Over::squares);
    add(table, "reduce_norm2", over -> over.call.each(POWER, 0.5, over.squares()));
    add(table, "var", Over::variance);
    add(table, "std", over -> over.call.each(POWER, 0.5, over.variance()));
    table.add(
        "standardize", call -> Over.of(call, call.inputOrIntegers()).toNormalize().standardized());
    table.add("layer_norm", ReductionOps::layerNorm);

    table.add("softmax", ReductionOps::softmax);
    table.add(
        "log_softmax",
        call ->
            call.apply(
                new LogSoftmax(Reshaping.axis(call.integer(0, -1), rank(call.input(0)))),
                call.input(0)));
  }

  private static void add(OpTable table, String name, Function<Over, Value> reduction) {
    table.add(
        name,
        call -> {
          BaseReduceOp op = (BaseReduceOp) call.op().getOp();
          int[] given = Objects.requireNonNullElse(op.getDimensions(), new int[0]);
          Over over =
              Over.of(
                  call, call.inputs() > 1 ? call.fixed(1) : Arrays.stream(given).boxed().toList());
          Value result = reduction.apply(over);
          return op.isKeepDims() ? result : ShapeOps.withoutAxes(result, over.axes);
        });
  }

  private static Value softmax(OpCall call) {
    int axis = call.integer(0, -1);
    Value rows = Reshaping.move(call, call.input(0), axis, -1);
    return Reshaping.move(call, call.apply(new Softmax(), rows), -1, axis);
  }

  private static Value layerNorm(OpCall call) {
    Over over = Over.of(call, call.integers()).toNormalize();
    int channels = Reshaping.axis(call.flag(0, true) ? 1 : -1, rank(over.input));
    if (call.inputs() < 3 || !over.axes.equals(List.of(channels))) {
      return affine(call, over.standardized(), channels);
    }
    int width = Reshaping.sizes(over.input).get(channels);
    Parameter gain = NodeAdapter.standIn("a gain", width);
    Parameter bias = NodeAdapter.standIn("a bias", width);
    NodeAdapter norm =
        new NodeAdapter(
            new Norm(new Gain(gain, 0), bias, TINY_VARIANCE), false, List.of(gain, bias), null);
    Value rows = Reshaping.move(call, over.input, channels, -1);
    return Reshaping.move(call, call.apply(norm, rows, call.input(1), call.input(2)), -1, channels);
  }

  /** Times the gain, plus the bias if there is one. */
  private static Value affine(OpCall call, Value value, int channels) {
    Value scaled =
        call.each(MULTIPLY, value, Reshaping.along(call.input(1), channels, rank(value)));
    return call.inputs() == 2
        ? scaled
        : call.each(ADD, scaled, Reshaping.along(call.input(2), channels, rank(value)));
  }
}
