package io.zero4j.nd4j.samediff.lower;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.graph.tensor.Elementwise;
import io.zero4j.graph.tensor.ScalarFunction;
import io.zero4j.runtime.BadInputException;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.nd4j.autodiff.samediff.internal.SameDiffOp;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.DynamicCustomOp;
import org.nd4j.linalg.api.ops.ScalarOp;

/**
 * What the lowering of one op works with.
 *
 * @param output which of its results is wanted
 */
record OpCall(Translation graph, SameDiffOp op, int output, Layers layers) {
  static String describe(SameDiffOp op) {
    return "the op %s that makes %s".formatted(op.getOp().opName(), op.getOutputsOfOp().getFirst());
  }

  static BadInputException refusal(SameDiffOp op, String reason) {
    return new BadInputException("in " + describe(op) + ", " + reason);
  }

  /** Refuses the op with this setting or input, unless {@code lowered}. */
  static void require(boolean lowered, String what) {
    if (!lowered) {
      throw new BadInputException("zero4j has no kernels for " + what);
    }
  }

  int inputs() {
    return Dataflow.inputsOf(op).size();
  }

  String nameOf(int input) {
    return Dataflow.inputsOf(op).get(input);
  }

  Value input(int input) {
    return graph.value(nameOf(input));
  }

  List<Value> allInputs() {
    return IntStream.range(0, inputs()).mapToObj(this::input).toList();
  }

  /** For {@link #each} alone: it may have stayed in fp32. */
  Value exactly(int input) {
    return graph.exactly(nameOf(input));
  }

  /** An input that holds sizes or axes. */
  List<Integer> fixed(int input) {
    return graph.integers(nameOf(input));
  }

  /** Its integer arguments. */
  List<Integer> integers() {
    return Arrays.stream(custom().iArgs())
        .mapToObj(each -> Math.clamp(each, Integer.MIN_VALUE, Integer.MAX_VALUE))
        .toList();
  }

  int integer(int index, int otherwise) {
    return index < integers().size() ? integers().get(index) : otherwise;
  }

  /** The second input if there is one, and otherwise the integer arguments. */
  List<Integer> inputOrIntegers() {
    return inputs() > 1 ? fixed(1) : integers();
  }

  double number(int index, double otherwise) {
    double[] numbers = custom().tArgs();
    return index < numbers.length ? numbers[index] : otherwise;
  }

  boolean flag(int index, boolean otherwise) {
    boolean[] flags = custom().bArgs();
    return index < flags.length ? flags[index] : otherwise;
  }

  /** ND4J casts it to the input's type. */
  double scalar() {
    require(inputs() == 1, "a scalar that is a variable");
    double scalar = ((ScalarOp) op.getOp()).scalar().getDouble(0);
    return graph.typeOf(nameOf(0)).isIntType() ? (double) (long) scalar : scalar;
  }

  DataType resultType() {
    return graph.typeOf(op.getOutputsOfOp().get(output));
  }

  private DynamicCustomOp custom() {
    return (DynamicCustomOp) op.getOp();
  }

  Value apply(Node node, Value... inputs) {
    return layers.apply(op.getOp().opName(), node, inputs);
  }

  Value each(ScalarFunction function, Value... inputs) {
    return each(function, 0, inputs);
  }

  /** Works under a change of axes that all inputs share, which the next may then undo. */
  Value each(ScalarFunction function, double constant, Value... inputs) {
    return Reshaping.under(
        this, List.of(inputs), moved -> Elementwise.of(layers, function, constant, moved));
  }

  /** The same for any node that takes each element by itself. */
  Value each(Node node, Value input) {
    return Reshaping.under(this, List.of(input), moved -> apply(node, moved));
  }

  /** Numbers in fp32, for {@link #each}. */
  Value constants(Shape shape, float[] numbers) {
    return graph.constants(shape, numbers);
  }
}
