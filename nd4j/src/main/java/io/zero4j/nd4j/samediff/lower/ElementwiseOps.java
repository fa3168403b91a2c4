package io.zero4j.nd4j.samediff.lower;

import io.zero4j.graph.Node;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Activation;
import io.zero4j.graph.node.Nonlinear;
import io.zero4j.graph.node.Scale;
import io.zero4j.graph.op.Nonlinearity;
import io.zero4j.graph.op.Nonlinearity.Kind;
import io.zero4j.graph.tensor.ScalarFunction;
import java.util.Map;
import java.util.Set;
import org.nd4j.linalg.api.buffer.DataType;

/** Arithmetic, comparisons and activations. */
final class ElementwiseOps {
  private static final Set<String> QUOTIENTS =
      Set.of("divide", "reversedivide", "div_scalar", "rdiv_scalar");

  private ElementwiseOps() {}

  /** Every value is held as floating point, which neither drops a remainder nor wraps around. */
  static void requireExactIntegers(OpCall call) {
    DataType type = call.resultType();
    String name = call.op().getOp().opName();
    if (type.isIntType()) {
      OpCall.require(
          !QUOTIENTS.contains(name) && !(name.equals("pow") && call.scalar() < 0),
          "a quotient of integers: cast them to FLOAT first");
      OpCall.require(
          type == DataType.INT32 || type == DataType.INT64 || OpTable.onlyMoves(name),
          "a result in " + type + ": use INT32");
    }
  }

  static void addTo(OpTable table) {
    addArithmetic(table);
    addWithScalars(table);
    addActivations(table);
    Map.of(
            "exp", ScalarFunction.EXP,
            "log", ScalarFunction.LOG,
            "abs", ScalarFunction.ABS,
            "erf", ScalarFunction.ERF,
            "square", ScalarFunction.SQUARE,
            "stop_gradient", ScalarFunction.STOP_GRADIENT)
        .forEach((name, function) -> table.add(name, call -> call.each(function, call.input(0))));
    table.add("sqrt", call -> call.each(ScalarFunction.POWER, 0.5, call.input(0)));
    table.add("rsqrt", call -> call.each(ScalarFunction.POWER, -0.5, call.input(0)));
    table.add("neg", call -> scaled(call, -1));
    table.add("identity", call -> call.input(0));
    table.add("cast", ElementwiseOps::cast);
  }

  private static void addArithmetic(OpTable table) {
    Map.of(
            "subtract", ScalarFunction.SUBTRACT,
            "multiply", ScalarFunction.MULTIPLY,
            "divide", ScalarFunction.DIVIDE,
            "maximum", ScalarFunction.MAXIMUM,
            "minimum", ScalarFunction.MINIMUM)
        .forEach((name, function) -> table.add(name, call -> binary(call, function, 0, 1)));
    table.add(
        "add",
        call -> ProductOps.withBias(call).orElseGet(() -> binary(call, ScalarFunction.ADD, 0, 1)));
    table.add("reversesubtract", call -> binary(call, ScalarFunction.SUBTRACT, 1, 0));
    table.add("reversedivide", call -> binary(call, ScalarFunction.DIVIDE, 1, 0));
    table.add(
        "squaredsubtract",
        call -> call.each(ScalarFunction.SQUARE, binary(call, ScalarFunction.SUBTRACT, 0, 1)));
    table.add(
        "mergeadd",
        call ->
            call.allInputs().stream()
                .reduce((a, b) -> call.each(ScalarFunction.ADD, a, b))
                .orElseThrow());
    table.add(
        "biasadd",
        call -> {
          Value input = call.input(0);
          Value bias =
              Reshaping.along(call.input(1), call.flag(0, false) ? 1 : -1, Reshaping.rank(input));
          return call.each(ScalarFunction.ADD, input, bias);
        });
  }

  private static Value binary(OpCall call, ScalarFunction function, int left, int right) {
    return call.each(function, call.exactly(left), call.exactly(right));
  }

  private static void addWithScalars(OpTable table) {
    Map.of(
            "add_scalar", ScalarFunction.SHIFT,
            "pow", ScalarFunction.POWER,
            "greaterthan_scalar", ScalarFunction.ABOVE,
            "lessthan_scalar", ScalarFunction.BELOW,
            "equals_scalar", ScalarFunction.EQUALS,
            "notequals_scalar", ScalarFunction.DIFFERS)
        .forEach(
            (name, function) ->
                table.add(name, call -> call.each(function, call.scalar(), call.exactly(0))));
    table.add(
        "sub_scalar", call -> call.each(ScalarFunction.SHIFT, -call.scalar(), call.exactly(0)));
    table.add(
        "rsub_scalar", call -> call.each(ScalarFunction.SHIFT, call.scalar(), scaled(call, -1)));
    table.add("mul_scalar", call -> scaled(call, call.scalar()));
    table.add("div_scalar", call -> scaled(call, 1 / call.scalar()));
    table.add(
        "rdiv_scalar",
        call -> call.each(ScalarFunction.POWER, -1, call.input(0)).times(call.scalar()));
  }

  private static Value scaled(OpCall call, double factor) {
    return call.each(new Scale((float) factor), call.input(0));
  }

  private static void addActivations(OpTable table) {
    Map.<String, Node>of(
            "sigmoid", Activation.SIGMOID,
            "tanh", Activation.TANH,
            "gelu", nonlinear(Kind.SWISH, 1.702),
            "swish", nonlinear(Kind.SWISH, 1),
            "selu", nonlinear(Kind.SELU, 0),
            "softplus", nonlinear(Kind.SOFTPLUS, 0),
            "softsign", nonlinear(Kind.SOFTSIGN, 0),
            "hardtanh", nonlinear(Kind.HARD_TANH, 0),
            "hard_sigmoid", nonlinear(Kind.HARD_SIGMOID, 0),
            "cube", nonlinear(Kind.CUBE, 0))
        .forEach((name, node) -> table.add(name, call -> call.each(node, call.input(0))));
    table.add("relu", call -> rectified(call, Activation.RELU));
    table.add("relu6", call -> rectified(call, nonlinear(Kind.CAPPED_RELU, 6)));
    table.add(
        "leakyrelu", call -> call.each(nonlinear(Kind.LEAKY_RELU, call.scalar()), call.input(0)));
    table.add("elu", call -> call.each(nonlinear(Kind.ELU, call.number(0, 1)), call.input(0)));
  }

  private static Node nonlinear(Kind kind, double parameter) {
    return new Nonlinear(new Nonlinearity(kind, (float) parameter));
  }

  private static Value rectified(OpCall call, Node node) {
    OpCall.require(call.scalar() == 0, "a cutoff other than 0");
    return call.each(node, call.input(0));
  }

  private static Value cast(OpCall call) {
    DataType from = call.op().getOp().arg(0).dataType();
    DataType to = call.resultType();
    if (to == DataType.BOOL) {
      return call.each(ScalarFunction.DIFFERS, 0, call.exactly(0));
    }
    return from.isFPType() && !to.isFPType()
        ? call.each(ScalarFunction.TRUNCATE, call.exactly(0))
        : call.input(0);
  }
}
