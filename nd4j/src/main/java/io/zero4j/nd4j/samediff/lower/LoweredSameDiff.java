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
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/**
 * A graph over an engine's parameters. To the passes a batch has one row, whose features are the
 * placeholders' whole arrays. Each has one more axis than that needs, which an absent one lacks.
 */
public final class LoweredSameDiff implements Lowerable {
  private static final BatchArray WEIGHTS = new BatchArray(BatchArray.Kind.LABELS, 0);

  /** Plans go by shapes, so this array's width tells the questions apart. */
  private static final BatchArray QUESTION = new BatchArray(BatchArray.Kind.LABELS, 1);

  private final SameDiff graph;
  private final List<Parameter> parameters;
  private final Buffer losses;
  private final boolean averaged;
  private final List<String> placeholders;

  /** The results that have been asked for. The losses come first, on every rank alike. */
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
    placeholders = graph.inputs().stream().sorted().toList();
    questions.add(List.copyOf(graph.getLossVariables()));
  }

  /**
   * The batch that asks for these results, or for training if they are the losses.
   *
   * @param weights see {@link io.zero4j.graph.tensor.Objective}
   * @throws BadInputException if an array does not have its placeholder's shape
   */
  public MultiDataSet batch(Map<String, INDArray> arrays, List<String> results, float... weights) {
    if (!questions.contains(results)) {
      questions.add(List.copyOf(results));
    }
    INDArray[] features = new INDArray[placeholders.size()];
    Arrays.fill(features, Nd4j.create(DataType.FLOAT, 1));
    arrays.forEach((name, array) -> features[placeOf(name, array)] = asRow(array));
    INDArray[] labels = {
      asRow(Nd4j.createFromArray(weights)),
      Nd4j.create(DataType.FLOAT, 1, 1L + questions.indexOf(results))
    };
    return new MultiDataSet(features, labels);
  }

  private int placeOf(String name, INDArray array) {
    if (!placeholders.contains(name)) {
      throw new BadInputException(name + " was no placeholder when the graph was wrapped");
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
    return placeholders.indexOf(name);
  }

  private static INDArray asRow(INDArray array) {
    return array.reshape(
        'c', LongStream.concat(LongStream.of(1, 1), Arrays.stream(array.shape())).toArray());
  }

  @Override
  public LoweredGraph lower(Request request) {
    List<String> results = questions.get(request.shape().sizes(QUESTION).getFirst() - 1);
    Map<String, Translation.Source> sources = new HashMap<>();
    for (int place = 0; place < placeholders.size(); place++) {
      BatchArray array = new BatchArray(BatchArray.Kind.FEATURES, place);
      List<Integer> sizes = request.shape().sizes(array);
      if (!sizes.isEmpty()) {
        sources.put(
            placeholders.get(place), new Translation.Source(array, sizes.subList(1, sizes.size())));
      }
    }
    Translation ops =
        new Translation(
            new Dataflow(graph, results),
            parameters,
            sources,
            request.purpose() == Purpose.TRAINING);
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
