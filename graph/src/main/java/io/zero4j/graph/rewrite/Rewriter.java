package io.zero4j.graph.rewrite;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Node;
import io.zero4j.graph.Value;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/**
 * Builds a graph anew from its inputs on, and lets rules put other values in each value's place.
 */
public final class Rewriter {
  /** One rewrite. */
  @FunctionalInterface
  public interface Rule {
    /**
     * What computes the same as {@code value}, or that itself. Its inputs are rewritten already.
     */
    Value apply(Value value, Rewriter graph);
  }

  private final Map<Value, Integer> uses = new HashMap<>();

  private Rewriter() {}

  public static Dag rewrite(Dag graph, List<Rule> rules) {
    Rewriter rewriter = new Rewriter();
    Map<Value, Value> replacements = new HashMap<>();
    for (Value original : graph.values()) {
      List<Value> inputs = new ArrayList<>();
      original
          .inputs()
          .forEach(input -> inputs.add(Objects.requireNonNull(replacements.get(input))));
      Value value = original.with(original.node(), inputs);
      for (Rule rule : rules) {
        value = rule.apply(value, rewriter);
      }
      replacements.put(original, value);
      rewriter.uses.merge(value, graph.uses(original), Integer::sum);
    }
    return Dag.of(Objects.requireNonNull(replacements.get(graph.result())));
  }

  /** How many inputs of other values this one is. */
  public int uses(Value input) {
    return uses.getOrDefault(input, 1);
  }

  /**
   * The node of an input, if it is of that kind and can be fused away because nothing else uses it.
   */
  public <N extends Node> Optional<N> absorbable(Value input, Class<N> kind) {
    return kind.isInstance(input.node()) && uses(input) == 1
        ? Optional.of(kind.cast(input.node()))
        : Optional.empty();
  }

  /** The nodes of several inputs, if all are {@link #absorbable}; otherwise none. */
  public <N extends Node> List<N> allAbsorbable(List<Value> inputs, Class<N> kind) {
    List<N> nodes = new ArrayList<>();
    inputs.forEach(input -> absorbable(input, kind).ifPresent(nodes::add));
    return nodes.size() == inputs.size() ? nodes : List.of();
  }
}
