package io.zero4j.graph.tensor;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Reshape;
import io.zero4j.graph.node.Scale;
import io.zero4j.runtime.Buffer;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Stream;

/**
 * Collects the parts of an {@link Objective}. Sums and factors at the end of a loss move into it,
 * so that they are made in fp32.
 */
public final class ObjectiveBuilder {
  /** For each value, its factor in each figure, and last in the objective. */
  private final Map<Value, double[]> factors = new LinkedHashMap<>();

  private final int figures;

  public ObjectiveBuilder(int figures) {
    this.figures = figures;
  }

  /** Has the sum of a value's elements made small. */
  public void minimize(Value value) {
    add(value, figures, 1);
  }

  /** Adds the sum of a value's elements to a figure. */
  public void report(Value value, int figure) {
    add(value, figure, 1);
  }

  private void add(Value value, int place, double factor) {
    switch (value.node()) {
      case Reshape _ -> add(value.inputs().getFirst(), place, factor);
      case Scale(float scale) -> add(value.inputs().getFirst(), place, factor * scale);
      case Reduce sum when !sum.maximum() ->
          add(value.inputs().getFirst(), place, factor * sum.scale());
      case Elementwise each when each.function() == ScalarFunction.STOP_GRADIENT -> {
        if (place < figures) {
          add(value.inputs().getFirst(), place, factor);
        }
      }
      case Elementwise each
          when each.function() == ScalarFunction.ADD
              && value.inputShapes().stream().allMatch(value.shape()::equals) ->
          value.inputs().forEach(term -> add(term, place, factor));
      default -> factors.computeIfAbsent(value, _ -> new double[figures + 1])[place] += factor;
    }
  }

  /** See {@link Objective} for the arguments. */
  public Value build(Layers layers, Value weights, Buffer sums, boolean averaged) {
    Objective objective =
        new Objective(
            factors.values().stream()
                .map(
                    each ->
                        new Objective.Part(
                            each[figures], Arrays.stream(each, 0, figures).boxed().toList()))
                .toList(),
            sums,
            averaged);
    return layers.apply(
        "loss",
        objective,
        Stream.concat(factors.keySet().stream(), Stream.of(weights)).toArray(Value[]::new));
  }
}
