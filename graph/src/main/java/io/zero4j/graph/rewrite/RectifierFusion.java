package io.zero4j.graph.rewrite;

import io.zero4j.graph.Node;
import io.zero4j.graph.Value;
import io.zero4j.graph.cnn.BatchNorm;
import io.zero4j.graph.cnn.FusesRelu;
import io.zero4j.graph.node.Activation;
import io.zero4j.graph.node.Arithmetic;
import io.zero4j.graph.node.Nonlinear;
import io.zero4j.graph.op.Nonlinearity;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;

/** Has batch norm add the residual, and has it or a convolution apply the ReLU that follows. */
final class RectifierFusion implements Rewriter.Rule {
  @Override
  public Value apply(Value value, Rewriter graph) {
    float leak = leakOf(value.node());
    if (leak >= 0) {
      Value before = value.inputs().getFirst();
      return graph
          .absorbable(before, FusesRelu.class)
          .filter(node -> node.leak() == FusesRelu.LINEAR)
          .map(node -> before.absorbing(value, node.withLeak(leak), before.inputs()))
          .orElse(value);
    }
    if (value.node() != Arithmetic.PLUS) {
      return value;
    }
    Value branch = Collections.max(value.inputs(), Comparator.comparingLong(Value::order));
    Value residual = value.inputs().get(1 - value.inputs().indexOf(branch));
    return graph
        .absorbable(branch, BatchNorm.class)
        .filter(norm -> norm.leak() == FusesRelu.LINEAR && branch.inputs().size() == 1)
        .map(norm -> branch.absorbing(value, norm, List.of(branch.inputs().getFirst(), residual)))
        .orElse(value);
  }

  /** Negative for a node that is no ReLU, or whose output does not keep its input's sign. */
  private static float leakOf(Node node) {
    if (node instanceof Nonlinear(Nonlinearity function)
        && function.kind() == Nonlinearity.Kind.LEAKY_RELU
        && function.parameter() > 0) {
      return function.parameter();
    }
    return node == Activation.RELU ? 0 : -1;
  }
}
