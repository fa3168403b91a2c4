package io.zero4j.sharding.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.StepResult;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;

/** How a run went: each step's figures, and all its last weights in the order of declaration. */
public record History(List<Double> losses, List<Double> norms, List<Double> weights) {
  /** Reads the weights, which all ranks do together. */
  public static History of(Engine engine, Toy toy, List<StepResult> steps) {
    List<Double> weights = new ArrayList<>();
    for (Parameter parameter : toy.parameters()) {
      engine.readWeights(
          parameter,
          (_, values) ->
              IntStream.range(0, values.length).forEach(i -> weights.add((double) values[i])));
    }
    return new History(
        steps.stream().map(StepResult::loss).toList(),
        steps.stream().map(StepResult::gradientNorm).toList(),
        weights);
  }

  /** Checks the figures relative to their size, and the weights relative to how far they moved. */
  public void assertMatches(Reference reference, double tolerance) {
    History expected = reference.history();
    assertThat(distance(losses, expected.losses))
        .as("losses %s, not %s", losses, expected.losses)
        .isLessThanOrEqualTo(tolerance * length(expected.losses));
    assertThat(distance(norms, expected.norms))
        .as("norms %s, not %s", norms, expected.norms)
        .isLessThanOrEqualTo(tolerance * length(expected.norms));
    double moved = distance(expected.weights, reference.firstWeights());
    assertThat(moved).isPositive();
    assertThat(distance(weights, expected.weights))
        .as("error of the weights")
        .isLessThanOrEqualTo(10 * tolerance * moved);
  }

  private static double length(List<Double> values) {
    return distance(values, Collections.nCopies(values.size(), 0.0));
  }

  private static double distance(List<Double> left, List<Double> right) {
    assertThat(left).hasSameSizeAs(right);
    return Math.sqrt(
        IntStream.range(0, left.size())
            .mapToDouble(i -> Math.pow(left.get(i) - right.get(i), 2))
            .sum());
  }
}
