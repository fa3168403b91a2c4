package io.zero4j.graph.rewrite;

import io.zero4j.graph.Node;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Concat;
import io.zero4j.graph.node.Linear;
import io.zero4j.graph.node.Norm;
import io.zero4j.graph.node.QkNorm;
import io.zero4j.graph.node.Reshape;
import io.zero4j.graph.node.RotaryEmbedding;
import io.zero4j.graph.node.Slice;
import io.zero4j.graph.op.QkNormForward;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;

/**
 * Removes the concatenations before attention and SwiGLU. It moves each one back through what was
 * done to its parts, until it meets linear layers of one input, which become one GEMM, or slices of
 * one value. So queries, keys and values are made, normalized and rotated where attention reads
 * them.
 */
final class ConcatFusion implements Rewriter.Rule {
  /** Of [length, heads, head size]. */
  private static final int HEADS_AXIS = 1;

  @Override
  public Value apply(Value value, Rewriter graph) {
    if (!(value.node() instanceof Concat(int axis))) {
      return value;
    }
    return unsliced(value, axis)
        .or(() -> stacked(value, axis, graph))
        .or(() -> beforeReshapes(value, axis, graph))
        .or(() -> axis == HEADS_AXIS ? beforeRotary(value, graph) : Optional.empty())
        .or(() -> axis == HEADS_AXIS ? beforeHeadNorms(value, graph) : Optional.empty())
        .orElse(value);
  }

  private static Optional<Value> unsliced(Value concat, int axis) {
    List<Value> source = concat.inputs().getFirst().inputs();
    int next = 0;
    for (Value part : concat.inputs()) {
      if (!(part.node() instanceof Slice slice
          && slice.axis() == axis
          && slice.first() == next
          && part.inputs().equals(source))) {
        return Optional.empty();
      }
      next += slice.count();
    }
    return Optional.of(source.getFirst()).filter(whole -> whole.shape().equals(concat.shape()));
  }

  private static Optional<Value> stacked(Value concat, int axis, Rewriter graph) {
    List<Value> parts = concat.inputs();
    Value first = parts.getFirst();
    List<Linear> layers = graph.allAbsorbable(parts, Linear.class);
    List<Parameter> weights = layers.stream().flatMap(layer -> layer.weights().stream()).toList();
    List<Parameter> biases = layers.stream().flatMap(layer -> layer.biases().stream()).toList();
    boolean stacks =
        !layers.isEmpty()
            && axis == concat.shape().sizes().size() - 1
            && first.inputs().size() == 1
            && parts.stream()
                .allMatch(
                    part ->
                        part.inputs().equals(first.inputs()) && part.block().equals(first.block()))
            && layers.stream().noneMatch(layer -> layer.transposed() || layer.isPadded())
            && weights.stream().map(weight -> first.codesOf(weight).isPresent()).distinct().count()
                == 1
            && Set.copyOf(weights).size() == weights.size()
            && (biases.isEmpty() || biases.size() == weights.size());
    return stacks
        ? Optional.of(
            first.fusing(
                parts.subList(1, parts.size()), new Linear(weights, biases, false), first.inputs()))
        : Optional.empty();
  }

  /** Reshapes that only split the last axis, as into heads. */
  private Optional<Value> beforeReshapes(Value concat, int axis, Rewriter graph) {
    List<Integer> outer = concat.shape().sizes().subList(0, axis);
    Predicate<Value> splitsLastAxis =
        part -> {
          List<Integer> before = part.inputs().getFirst().shape().sizes();
          return before.size() == axis + 1 && before.subList(0, axis).equals(outer);
        };
    if (graph.allAbsorbable(concat.inputs(), Reshape.class).isEmpty()
        || !concat.inputs().stream().allMatch(splitsLastAxis)) {
      return Optional.empty();
    }
    return Optional.of(
        concat.with(
            new Reshape(concat.shape().sizes()), earlier(concat, concat.inputs().size(), graph)));
  }

  private Optional<Value> beforeRotary(Value concat, Rewriter graph) {
    List<Value> parts = concat.inputs().subList(0, Math.min(2, concat.inputs().size()));
    List<RotaryEmbedding> rotaries = graph.allAbsorbable(parts, RotaryEmbedding.class);
    if (rotaries.size() < 2
        || !rotaries
            .getFirst()
            .equals(new RotaryEmbedding(rotaries.getLast().speeds(), heads(concat, 0)))) {
      return Optional.empty();
    }
    Node both =
        new RotaryEmbedding(
            rotaries.getLast().speeds(), heads(concat, 0) + rotaries.getLast().heads());
    return Optional.of(parts.getFirst().with(both, earlier(concat, 2, graph)));
  }

  private Optional<Value> beforeHeadNorms(Value concat, Rewriter graph) {
    List<Value> parts = concat.inputs();
    if (parts.size() != 3
        || concat.shape().sizes().size() != 3
        || heads(concat, 1) != heads(concat, 2)
        || concat.shape().width() > QkNormForward.LARGEST_HEAD) {
      return Optional.empty();
    }
    List<Norm> norms = graph.allAbsorbable(parts.subList(0, 2), Norm.class);
    if (norms.isEmpty()
        || norms.stream()
            .anyMatch(
                norm -> norm.bias() != null || norm.epsilon() != norms.getFirst().epsilon())) {
      return Optional.empty();
    }
    Node both =
        new QkNorm(
            heads(concat, 0),
            heads(concat, 1),
            norms.getFirst().gain(),
            norms.getLast().gain(),
            norms.getFirst().epsilon());
    return Optional.of(
        parts.getFirst().fusing(parts.subList(1, 2), both, earlier(concat, 2, graph)));
  }

  /** The concatenation with its first {@code count} parts as they were one layer earlier. */
  private List<Value> earlier(Value concat, int count, Rewriter graph) {
    List<Value> parts = new ArrayList<>(concat.inputs());
    parts.subList(0, count).replaceAll(part -> part.inputs().getFirst());
    return List.of(apply(concat.with(concat.node(), parts), graph));
  }

  private static int heads(Value concat, int part) {
    return concat.inputs().get(part).shape().sizes().get(HEADS_AXIS);
  }
}
