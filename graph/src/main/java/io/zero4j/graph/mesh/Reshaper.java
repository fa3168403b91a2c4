package io.zero4j.graph.mesh;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Value;
import io.zero4j.graph.rewrite.Rewriter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * A rewrite that changes shapes. Unlike a {@link Rewriter}'s rule it sees each value as it was,
 * since the old node may not fit the new inputs.
 */
interface Reshaper {
  /** What stands for {@code original}, given what stands for its inputs. */
  Value replace(Value original, List<Value> inputs);

  default Dag rewrite(Dag graph) {
    Map<Value, Value> replacements = new HashMap<>();
    for (Value original : graph.values()) {
      List<Value> inputs = new ArrayList<>();
      original.inputs().forEach(each -> inputs.add(Objects.requireNonNull(replacements.get(each))));
      replacements.put(original, replace(original, inputs));
    }
    return Dag.of(Objects.requireNonNull(replacements.get(graph.result())));
  }
}
