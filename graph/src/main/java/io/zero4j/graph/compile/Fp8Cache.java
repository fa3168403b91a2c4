package io.zero4j.graph.compile;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Node;
import io.zero4j.graph.node.Fp8Linear;
import io.zero4j.graph.node.Fp8Mlp;
import io.zero4j.graph.node.Fp8Weights;
import io.zero4j.graph.op.Fp8Cast;
import io.zero4j.graph.op.Fp8Tensor;
import io.zero4j.runtime.op.Op;
import java.util.HashSet;
import java.util.Set;
import java.util.function.Predicate;

/** The lasting FP8 copies of weights, each of which is cast once after an update. */
final class Fp8Cache {
  private final Set<Fp8Tensor> copies = new HashSet<>();

  Fp8Cache(Dag graph) {
    graph.values().forEach(value -> add(value.node()));
  }

  private void add(Node node) {
    if (node instanceof Fp8Mlp mlp) {
      add(mlp.up());
      add(mlp.down());
    } else if (node instanceof Fp8Linear layer
        && layer.weights() instanceof Fp8Weights.Cached cached) {
      copies.add(cached.copy());
    }
  }

  /**
   * Tells, as the ops of one pass are shown to it in order, which of them would cast in vain.
   *
   * @param current whether an earlier pass has cast the same weights
   */
  Predicate<Op> redundant(boolean current) {
    Set<Fp8Tensor> cast = new HashSet<>();
    return op ->
        op instanceof Fp8Cast(_, Fp8Tensor target, _)
            && copies.contains(target)
            && (current || !cast.add(target));
  }
}
