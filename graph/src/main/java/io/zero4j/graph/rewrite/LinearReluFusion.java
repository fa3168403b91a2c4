package io.zero4j.graph.rewrite;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.Activation;
import io.zero4j.graph.node.Linear;
import io.zero4j.graph.node.LinearRelu;
import io.zero4j.sharding.Parameter;

/** Has a trained linear layer's GEMM apply the ReLU that follows it: see {@link LinearRelu}. */
final class LinearReluFusion implements Rewriter.Rule {
  @Override
  public Value apply(Value value, Rewriter graph) {
    if (value.node() != Activation.RELU) {
      return value;
    }
    Value before = value.inputs().getFirst();
    return graph
        .absorbable(before, Linear.class)
        .filter(
            layer ->
                before.inputs().size() == 1
                    && layer.weights().stream().noneMatch(Parameter::isFrozen))
        .map(layer -> before.absorbing(value, new LinearRelu(layer), before.inputs()))
        .orElse(value);
  }
}
