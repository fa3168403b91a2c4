package io.zero4j.nd4j.samediff.lower;

import static io.zero4j.nd4j.samediff.lower.Reshaping.move;
import static io.zero4j.nd4j.samediff.lower.Reshaping.rank;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.Linear;
import io.zero4j.graph.tensor.DotProductAttention;
import io.zero4j.graph.tensor.MatMul;
import io.zero4j.graph.tensor.NodeAdapter;
import io.zero4j.graph.tensor.ScalarFunction;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Products of matrices, and attention. */
final class ProductOps {
  private ProductOps() {}

  static void addTo(OpTable table) {
    table.add("matmul", ProductOps::matmul);
    table.add("xw_plus_b", ProductOps::affine);
    table.add("relu_layer", call -> affine(call).relu());
    table.add("dot_product_attention", ProductOps::attention);
    table.add("multi_head_dot_product_attention", ProductOps::multiHeadAttention);
  }

  private static Value matmul(OpCall call) {
    boolean transposeLeft = call.integer(0, 0) != 0;
    boolean transposeRight = call.integer(1, 0) != 0;
    Value left = call.input(0);
    List<Integer> right = call.graph().sizesOf(call.nameOf(1));
    Value product =
        right.size() == 2 && rank(left) >= 2
            ? linear(
                call, transposeLeft ? move(call, left, -1, -2) : left, 1, right, !transposeRight)
            : call.apply(new MatMul(transposeLeft, transposeRight), left, call.input(1));
    double alpha = call.number(0, 1);
    product = alpha == 1 ? product : product.times(alpha);
    return call.integer(2, 0) == 0 ? product : move(call, product, -1, -2);
  }

  /** Rows times the input {@code weight}, seen as {@code matrix}. */
  private static Value linear(
      OpCall call, Value rows, int weight, List<Integer> matrix, boolean rowPerInput) {
    return call.graph()
        .weighted(
            call,
            weight,
            matrix,
            (stored, transposed) ->
                new Linear(List.of(stored), List.of(), rowPerInput != transposed),
            true,
            rows);
  }

  private static Value affine(OpCall call) {
    Value rows = call.input(0);
    Value bias = call.input(2);
    Value product =
        linear(call, rows, 1, call.graph().sizesOf(call.nameOf(1)), call.integer(0, 0) == 0);
    return withBias(call, product, bias)
        .orElseGet(() -> call.each(ScalarFunction.ADD, product, bias));
  }

  /** The sum of a product that nothing else reads and a row, as one GEMM. */
  static Optional<Value> withBias(OpCall sum) {
    return sum.graph().hasOneReader(sum.nameOf(0))
        ? withBias(sum, sum.input(0), sum.input(1))
        : Optional.empty();
  }

  private static Optional<Value> withBias(OpCall call, Value product, Value bias) {
    int width = product.shape().width();
    if (!(product.node()
            instanceof NodeAdapter(Linear linear, boolean _, List<Parameter> given, Parameter own))
        || own == null
        || !given.isEmpty()
        || !call.graph().isLatest(own)
        || bias.shape().width() != width
        || bias.shape().elements() != width
        || rank(bias) > rank(product)) {
      return Optional.empty();
    }
    List<Parameter> row = List.of(NodeAdapter.standIn("a bias", width));
    Linear biased = new Linear(linear.weights(), row, linear.transposed());
    return Optional.of(
        call.apply(new NodeAdapter(biased, false, row, own), product.inputs().getFirst(), bias));
  }

  /** ND4J has the features before the steps. */
  private static Value stepsFirst(OpCall call, int input) {
    OpCall.require(call.output() == 0, "the weights of attention as a result");
    return move(call, call.input(input), -2, -1);
  }

  private static @Nullable Value mask(OpCall call, int input) {
    return call.inputs() > input ? call.input(input) : null;
  }

  private static Value attention(OpCall call) {
    Value queries = stepsFirst(call, 0);
    OpCall.require(
        rank(queries) == 3 || call.inputs() == 3, "a mask for inputs that have an axis of heads");
    DotProductAttention attention =
        new DotProductAttention(call.layers(), 1, call.integer(0, 1) != 0);
    return move(
        call,
        attention.apply(queries, stepsFirst(call, 1), stepsFirst(call, 2), mask(call, 3)),
        -1,
        -2);
  }

  private static Value multiHeadAttention(OpCall call) {
    int heads = call.graph().sizesOf(call.nameOf(3)).getFirst();
    Value mixed =
        new DotProductAttention(call.layers(), heads, call.integer(0, 1) != 0)
            .apply(projected(call, 0), projected(call, 1), projected(call, 2), mask(call, 7));
    return move(call, linear(call, mixed, 6, call.graph().sizesOf(call.nameOf(6)), true), -1, -2);
  }

  private static Value projected(OpCall call, int input) {
    List<Integer> weight = call.graph().sizesOf(call.nameOf(input + 3));
    OpCall.require(weight.size() == 3, "a projection that is not [heads, head size, features]");
    return linear(
        call,
        stepsFirst(call, input),
        input + 3,
        List.of(weight.get(0) * weight.get(1), weight.get(2)),
        false);
  }
}
