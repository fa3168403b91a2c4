package io.zero4j.graph.rewrite;

import io.zero4j.graph.Node;
import io.zero4j.graph.Units;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.FrozenLinear;
import io.zero4j.graph.node.GatedLinearUnit;
import io.zero4j.graph.node.Linear;
import io.zero4j.graph.node.LoraMlp;
import io.zero4j.graph.node.LoraUp;
import io.zero4j.graph.op.LoraSwiglu;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Makes one node of a gated MLP whose layers all have adapters of one small rank, and no dropout.
 */
record LoraMlpFusion(Units units) implements Rewriter.Rule {
  /** A layer as {@link LoraRewrite} leaves it. */
  private record Adapted(FrozenLinear base, Value input, LoraUp adapters, Value addend) {
    static @Nullable Adapted of(Value value, Rewriter graph) {
      Optional<FrozenLinear> base = FrozenLinear.of(value.node());
      if (base.isEmpty() || value.inputs().size() != 2) {
        return null;
      }
      Value addend = value.inputs().getLast();
      return graph
          .absorbable(addend, LoraUp.class)
          .filter(LoraUp::adaptsEqualParts)
          .map(adapters -> new Adapted(base.get(), value.inputs().getFirst(), adapters, addend))
          .orElse(null);
    }

    /** The input times A. */
    Value lowRank() {
      return addend.inputs().getFirst();
    }

    List<Value> residual() {
      return addend.inputs().subList(1, addend.inputs().size());
    }
  }

  @Override
  public Value apply(Value value, Rewriter graph) {
    Adapted down = Adapted.of(value, graph);
    if (down == null
        || down.adapters.parts().size() > 1
        || !(down.input.node() instanceof GatedLinearUnit unit)
        || graph.uses(down.input) != 2
        || graph.absorbable(down.lowRank(), Linear.class).isEmpty()
        || !down.lowRank().inputs().equals(List.of(down.input))) {
      return value;
    }
    Value wide = down.input.inputs().getFirst();
    Adapted up = graph.uses(wide) == 1 ? Adapted.of(wide, graph) : null;
    int rank = down.adapters.adapter().rank();
    if (up == null
        || !up.residual().isEmpty()
        || up.adapters.parts().size() > 2
        || up.adapters.adapter().rank() != rank
        || !LoraSwiglu.suits(down.input.shape().width(), rank)
        || !wide.block().equals(value.block())) {
      return value;
    }
    Node mlp = new LoraMlp(up.base, up.adapters, unit, down.base, down.adapters);
    if (mlp.parameters().stream().map(units::unitOf).distinct().count() > 1) {
      return value;
    }
    List<Value> inputs = new ArrayList<>(List.of(up.input, up.lowRank()));
    inputs.addAll(down.residual());
    return wide.fusing(List.of(value), mlp, inputs);
  }
}
