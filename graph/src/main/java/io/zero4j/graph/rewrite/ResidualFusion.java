package io.zero4j.graph.rewrite;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.Arithmetic;
import io.zero4j.graph.node.Linear;
import io.zero4j.graph.node.RandomDropout;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;

/** Has the GEMM or the dropout that ends a branch add the residual. */
final class ResidualFusion implements Rewriter.Rule {
  @Override
  public Value apply(Value value, Rewriter graph) {
    if (value.node() != Arithmetic.PLUS) {
      return value;
    }
    Value branch = Collections.max(value.inputs(), Comparator.comparingLong(Value::order));
    Value residual = value.inputs().get(1 - value.inputs().indexOf(branch));
    boolean canAdd =
        graph.absorbable(branch, Linear.class).isPresent()
            || graph.absorbable(branch, RandomDropout.class).isPresent();
    return canAdd && branch.inputs().size() == 1
        ? branch.fusing(
            List.of(value), branch.node(), List.of(branch.inputs().getFirst(), residual))
        : value;
  }
}
