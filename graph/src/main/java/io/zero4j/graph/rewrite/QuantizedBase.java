package io.zero4j.graph.rewrite;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.Linear;
import io.zero4j.graph.node.QuantizedLinear;
import io.zero4j.sharding.Parameter;
import java.util.List;

/** Has each linear layer whose weights were declared in 4 bits read those. */
final class QuantizedBase implements Rewriter.Rule {
  @Override
  public Value apply(Value value, Rewriter graph) {
    if (!(value.node() instanceof Linear base)) {
      return value;
    }
    List<Parameter> codes =
        base.weights().stream().flatMap(weight -> value.codesOf(weight).stream()).toList();
    return codes.isEmpty() ? value : value.with(new QuantizedLinear(base, codes), value.inputs());
  }
}
