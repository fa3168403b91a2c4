package io.zero4j.graph.rewrite;

import io.zero4j.graph.Node;
import io.zero4j.graph.Units;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Bf16Linear;
import io.zero4j.graph.node.Bf16Mlp;
import io.zero4j.graph.node.Fp8Linear;
import io.zero4j.graph.node.Fp8Mlp;
import io.zero4j.graph.node.GatedLinearUnit;
import io.zero4j.graph.node.GatedMlp;
import io.zero4j.graph.node.Linear;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;

/** Makes a {@link GatedMlp} of a gated unit and the linear layers on both sides of it. */
record GatedMlpFusion(Units units) implements Rewriter.Rule {
  @Override
  public Value apply(Value value, Rewriter graph) {
    if (value.inputs().isEmpty()) {
      return value;
    }
    Value hidden = value.inputs().getFirst();
    GatedLinearUnit unit = graph.absorbable(hidden, GatedLinearUnit.class).orElse(null);
    if (unit == null) {
      return value;
    }
    Value wide = hidden.inputs().getFirst();
    if (graph.uses(wide) != 1 || wide.inputs().size() != 1 || !wide.block().equals(value.block())) {
      return value;
    }
    List<Value> inputs = new ArrayList<>(value.inputs());
    inputs.set(0, wide.inputs().getFirst());
    boolean addsInput = inputs.size() > 1 && inputs.getFirst().equals(inputs.getLast());
    return mlp(wide.node(), unit, value.node(), addsInput)
        .filter(mlp -> units.areInOneUnit(mlp.parameters()))
        .map(
            mlp ->
                wide.fusing(
                    List.of(value),
                    mlp,
                    addsInput && mlp instanceof Fp8Mlp ? inputs.subList(0, 1) : inputs))
        .orElse(value);
  }

  private static Optional<GatedMlp> mlp(
      Node first, GatedLinearUnit unit, Node second, boolean addsInput) {
    if (first instanceof Fp8Linear up && second instanceof Fp8Linear down) {
      return down.norm() == null && suit(up.base(), down.base())
          ? Optional.of(new Fp8Mlp(up, unit, down, addsInput))
          : Optional.empty();
    }
    return Bf16Linear.of(first)
        .flatMap(
            up ->
                Bf16Linear.of(second)
                    .filter(down -> suit(up.base(), down.base()))
                    .map(down -> new Bf16Mlp(up, unit, down)));
  }

  private static boolean suit(Linear up, Linear down) {
    return up.biases().isEmpty() && Collections.disjoint(up.weights(), down.weights());
  }
}
