package io.zero4j.nd4j.samediff.lower;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Input;
import io.zero4j.graph.tensor.NodeAdapter;
import io.zero4j.graph.tensor.Weights;
import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.program.BatchArray;
import io.zero4j.nd4j.program.Feed;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.BiFunction;
import java.util.stream.Stream;
import org.nd4j.autodiff.samediff.internal.SameDiffOp;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;

/** One lowering of a graph's ops, for one shape of batch. */
final class Translation {
  /** They leave a batch's ids as they are. */
  private static final Set<String> KEEP_IDS =
      Set.of("cast", "identity", "reshape", "squeeze", "expand_dims");

  /** The array that a placeholder takes. */
  record Source(BatchArray array, List<Integer> sizes) {}

  final boolean training;
  final Layers layers = Layers.seeded(0);
  final Map<String, Feed> feeds = new HashMap<>();

  /** The results of ND4J's loss ops, each of which starts a gradient. */
  final List<Value> roots = new ArrayList<>();

  private final Dataflow flow;
  private final Map<String, Source> placeholders;
  private final Map<String, Value> values = new HashMap<>();
  private final Map<String, Value> inputs = new HashMap<>();

  /** In the engine's order, in which forward must visit them. */
  private final List<Parameter> parameters;

  private final Map<String, Integer> places = new HashMap<>();
  private int visited;

  Translation(
      Dataflow flow,
      List<Parameter> parameters,
      Map<String, Source> placeholders,
      boolean training) {
    this.training = training;
    this.flow = flow;
    this.parameters = parameters;
    this.placeholders = placeholders;
    parameters.forEach(parameter -> places.put(parameter.name(), places.size()));
    flow.ops()
        .forEach(op -> op.getOutputsOfOp().stream().filter(flow::isNeeded).forEach(this::value));
  }

  /** A variable in the training precision. */
  Value value(String name) {
    if (!values.containsKey(name)) {
      if (places.containsKey(name)) {
        copyThrough(Objects.requireNonNull(places.get(name)));
      } else {
        values.put(
            name,
            flow.isFixed(name) || flow.makerOf(name).isEmpty()
                ? given(name, Shape.Kind.NUMBERS)
                : made(name));
      }
    }
    return Objects.requireNonNull(values.get(name));
  }

  private Value made(String name) {
    SameDiffOp op = flow.makerOf(name).orElseThrow();
    OpCall call = new OpCall(this, op, op.getOutputsOfOp().indexOf(name), layers.in(name));
    try {
      ElementwiseOps.requireExactIntegers(call);
      return OpTable.find(op.getOp().opName())
          .orElseThrow(() -> new BadInputException("zero4j has no kernels for it"))
          .apply(call);
    } catch (BadInputException misfit) {
      throw OpCall.refusal(op, String.valueOf(misfit.getMessage()));
    }
  }

  /** The same in fp32, if it comes from the host. */
  Value exactly(String name) {
    if (typeOf(name).isIntType() && comesWithBatch(name)) {
      // 16 bits do not tell large ids apart.
      return wholeNumbers(name, sizesOf(name));
    }
    return flow.isFixed(name) || flow.variable(name).isPlaceHolder()
        ? given(name, Shape.Kind.FLOATS)
        : value(name);
  }

  private Value given(String name, Shape.Kind kind) {
    if (!flow.isFixed(name)) {
      return fromBatch(name, kind, 0, sourceOf(name).sizes);
    }
    Shape shape = shape(kind, 0, sizesOf(name));
    return declare(
        name + " as " + kind, shape, new Feed.Constants(_ -> FlatArrays.floats(folded(name))));
  }

  /**
   * A placeholder's numbers as ids below {@code classes}, perhaps by way of a cast or a reshape.
   */
  Value ids(String name, int classes) {
    return fromBatch(origin(name), Shape.Kind.IDS, classes, sizesOf(name));
  }

  /** The same in fp32, and in other sizes. */
  Value wholeNumbers(String name, List<Integer> sizes) {
    String placeholder = origin(name);
    Shape shape = shape(Shape.Kind.FLOATS, 0, sizes);
    return declare(
        "%s as whole numbers %s".formatted(placeholder, shape),
        shape,
        new Feed.Truncated(new Feed.FromBatch(sourceOf(placeholder).array, shape)));
  }

  /** Whether a variable is a placeholder's numbers, but for a cast or a reshape. */
  private boolean comesWithBatch(String name) {
    return flow.makerOf(name)
        .map(
            op ->
                KEEP_IDS.contains(op.getOp().opName())
                    && typeOf(name) != DataType.BOOL
                    && comesWithBatch(Dataflow.inputsOf(op).getFirst()))
        .orElseGet(() -> flow.variable(name).isPlaceHolder());
  }

  private String origin(String name) {
    OpCall.require(comesWithBatch(name), "ids that do not come with the batch");
    return flow.makerOf(name).map(op -> origin(Dataflow.inputsOf(op).getFirst())).orElse(name);
  }

  private Source sourceOf(String placeholder) {
    Source source = placeholders.get(placeholder);
    if (source == null) {
      throw new BadInputException("the batch has no array for " + placeholder);
    }
    return source;
  }

  private Value fromBatch(String placeholder, Shape.Kind kind, int classes, List<Integer> sizes) {
    Shape shape = shape(kind, classes, sizes);
    return declare(
        "%s as %s %s".formatted(placeholder, kind, shape),
        shape,
        new Feed.FromBatch(sourceOf(placeholder).array, shape));
  }

  Value constants(Shape sizes, float[] numbers) {
    return declare(
        "constants " + inputs.size(),
        shape(Shape.Kind.FLOATS, 0, sizes.sizes()),
        new Feed.Constants(_ -> numbers));
  }

  Value declare(String name, Shape shape, Feed feed) {
    feeds.put(name, feed);
    return inputs.computeIfAbsent(name, _ -> layers.apply(name, new Input(shape)));
  }

  private static Shape shape(Shape.Kind kind, int classes, List<Integer> sizes) {
    return Shape.of(kind, classes, sizes.stream().mapToInt(size -> size).toArray());
  }

  private INDArray folded(String name) {
    return new ConstantFolding(flow, this::sizesOf).of(name);
  }

  List<Integer> integers(String name) {
    OpCall.require(flow.isFixed(name), "sizes or axes that depend on the batch's numbers");
    INDArray array = folded(name);
    return array.isEmpty() ? List.of() : ints(array.castTo(DataType.LONG).dup('c').data().asLong());
  }

  List<Integer> sizesOf(String name) {
    if (flow.isFixed(name) || places.containsKey(name)) {
      return ints(flow.isFixed(name) ? folded(name).shape() : flow.variable(name).getArr().shape());
    }
    return value(name).shape().sizes();
  }

  private static List<Integer> ints(long[] numbers) {
    return Arrays.stream(numbers)
        .mapToObj(each -> Math.clamp(each, Integer.MIN_VALUE, Integer.MAX_VALUE))
        .toList();
  }

  DataType typeOf(String name) {
    return flow.variable(name).dataType();
  }

  boolean isFixed(String name) {
    return flow.isFixed(name);
  }

  boolean hasOneReader(String name) {
    return flow.readersOf(name).size() == 1;
  }

  void minimize(Value loss) {
    roots.add(loss);
  }

  /** Whether no other parameter has been visited since this one. */
  boolean isLatest(Parameter parameter) {
    return parameters.get(visited - 1).equals(parameter);
  }

  /** Makes values of all parameters up to this place. Those that nothing reads cost nothing. */
  private void copyThrough(int place) {
    while (visited <= place) {
      Parameter parameter = parameters.get(visited++);
      Value stored = layers.apply(parameter.name(), new Weights(parameter));
      values.put(
          parameter.name(),
          isColumnMajor(parameter.name())
              ? Reshaping.permute(
                  layers, stored, Reshaping.range(Reshaping.rank(stored)).reversed())
              : stored);
    }
  }

  private boolean isColumnMajor(String variable) {
    return flow.variable(variable).getArr().ordering() == 'f';
  }

  /**
   * Applies a node that has an op's input as its weights. It reads a variable where that lies,
   * unless other ops need it too.
   *
   * @param node takes a stand-in for the weights, and whether that is the transpose of {@code
   *     matrix}
   * @param takesTranspose whether it can be given one
   */
  Value weighted(
      OpCall call,
      int input,
      List<Integer> matrix,
      BiFunction<Parameter, Boolean, Node> node,
      boolean takesTranspose,
      Value rows) {
    String name = call.nameOf(input);
    int place = places.getOrDefault(name, -1);
    boolean transposed = place >= 0 && isColumnMajor(name);
    if (place < visited
        || !hasOneReader(name)
        || flow.isResult(name)
        || (transposed && !(takesTranspose && sizesOf(name).equals(matrix)))) {
      Parameter standIn = NodeAdapter.standIn(name, longs(matrix.stream()));
      return call.apply(
          new NodeAdapter(node.apply(standIn, false), false, List.of(standIn), null),
          rows,
          value(name));
    }
    copyThrough(place - 1);
    Parameter own = parameters.get(visited++);
    Parameter standIn =
        NodeAdapter.standIn(own, longs((transposed ? matrix.reversed() : matrix).stream()));
    return call.apply(
        new NodeAdapter(node.apply(standIn, transposed), false, List.of(), own), rows);
  }

  private static long[] longs(Stream<Integer> sizes) {
    return sizes.mapToLong(size -> size).toArray();
  }
}
