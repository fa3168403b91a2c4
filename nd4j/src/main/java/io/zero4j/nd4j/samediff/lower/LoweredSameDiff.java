package io.zero4j.nd4j.samediff.lower;

import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Concat;
import io.zero4j.graph.tensor.ObjectiveBuilder;
import io.zero4j.nd4j.program.BatchArray;
import io.zero4j.nd4j.program.Feed;
import io.zero4j.nd4j.program.Lowerable;
import io.zero4j.nd4j.program.LoweredGraph;
import io.zero4j.nd4j.program.Purpose;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/**
 * A graph over an engine's parameters. To the passes, a batch has one row: its features are its
 * weights, and then each placeholder's whole array. The place of its one array of labels says which
 * results are asked for, so that each question has plans of its own.
 */
public final class LoweredSameDiff implements Lowerable {
  private static final BatchArray WEIGHTS = new BatchArray(BatchArray.Kind.FEATURES, 0);

  private final SameDiff graph;
  private final List<Parameter> parameters;
  private final Buffer losses;
  private final boolean averaged;
  private final List<String> placeholders = new ArrayList<>();
  private final List<List<String>> questions = new ArrayList<>();

  /**
   * Lowers nothing yet.
   *
   * @param parameters in the engine's order, under their variables' names
   * @param losses FP32: what training adds each loss variable's sum to
   * @param averaged whether a step's gradient is divided by its batches' weights, and not their
   *     number
   */
  public LoweredSameDiff(
      SameDiff graph, List<Parameter> parameters, Buffer losses, boolean averaged) {
    this.graph = graph;
    this.parameters = parameters;
    this.losses = losses;
    this.averaged = averaged;
  }

  /**
   * The batch that asks for these results, or for training if they are the losses.
   *
   * @param weights see {@link io.zero4j.graph.tensor.Objective}
   * @throws BadInputException if an array does not have its placeholder's shape
   */
  public MultiDataSet batch(Map<String, INDArray> arrays, List<String> results, float... weights) {
    arrays.keySet().stream()
        .filter(name -> !placeholders.contains(name))
        .forEach(placeholders::add);
    INDArray[] features = new INDArray[1 + placeholders.size()];
    features[0] = asRow(Nd4j.createFromArray(weights));
    arrays.forEach(
        (name, array) -> features[1 + placeholders.indexOf(name)] = asRow(checked(name, array)));
    if (!questions.contains(results)) {
      questions.add(List.copyOf(results));
    }
    INDArray[] labels = new INDArray[1 + questions.indexOf(results)];
    labels[labels.length - 1] = features[0];
    return new MultiDataSet(features, labels);
  }

  private INDArray checked(String name, INDArray array) {
    if (!graph.hasVariable(name) || !graph.getVariable(name).isPlaceHolder()) {
      throw new BadInputException(name + " is no placeholder of the graph");
    }
    long[] declared = graph.getVariable(name).placeholderShape();
    if (declared != null
        && declared.length > 0
        && (declared.length != array.rank()
            || IntStream.range(0, declared.length)
                .anyMatch(axis -> declared[axis] >= 0 && declared[axis] != array.size(axis)))) {
      throw new BadInputException(
          "the placeholder %s has the shape %s, not %s"
              .formatted(name, Arrays.toString(declared), Arrays.toString(array.shape())));
    }
    return array;
  }

  private static INDArray asRow(INDArray array) {
    return array.reshape(
        'c', LongStream.concat(LongStream.of(1), Arrays.stream(array.shape())).toArray());
  }

  @Override
  public LoweredGraph lower(Request request) {
    List<String> results = List.of();
    Map<String, Translation.Source> sources = new HashMap<>();
    for (BatchArray array : request.shape().arrays().keySet()) {
      if (array.kind() == BatchArray.Kind.LABELS) {
        results = questions.get(array.index());
      } else if (!array.equals(WEIGHTS)) {
        sources.put(
            placeholders.get(array.index() - 1),
            new Translation.Source(array, request.shape().sizes(array)));
      }
    }
    Translation ops = new Translation(new Dataflow(graph, results), parameters, sources);
    List<Value> values = results.stream().map(ops::value).toList();
    if (request.purpose() == Purpose.OUTPUT) {
      Value[] flat = values.stream().map(value -> value.reshape(-1)).toArray(Value[]::new);
      return new LoweredGraph(
          ops.layers.apply("outputs", new Concat(0), flat),
          ops.feeds,
          values.stream().map(Value::shape).toList());
    }
    ObjectiveBuilder objective = new ObjectiveBuilder(values.size());
    ops.roots.forEach(objective::minimize);
    for (int loss = 0; loss < values.size(); loss++) {
      objective.minimize(values.get(loss));
      objective.report(values.get(loss), loss);
    }
    Shape two = Shape.of(Shape.Kind.FLOATS, 0, 2);
    Value weights = ops.declare("the weights of the batch", two, new Feed.FromBatch(WEIGHTS, two));
    return new LoweredGraph(
        objective.build(ops.layers, weights, losses, averaged), ops.feeds, List.of());
  }
}
