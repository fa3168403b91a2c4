package io.zero4j.graph.rewrite;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Node;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.LoadBalancing;
import io.zero4j.graph.node.TopKRouting;
import io.zero4j.graph.op.ExpertChoice;
import io.zero4j.runtime.Buffer;
import java.util.ArrayList;
import java.util.List;

/** Has a language model with experts count their load, and learn to even it out. */
public final class BalancedRouters {
  private final List<Value> tables;
  private final Value loss;

  /** For a graph whose loss takes hidden states and labels. */
  public BalancedRouters(Dag graph) {
    tables = graph.values().stream().filter(value -> value.node() instanceof TopKRouting).toList();
    loss = graph.result();
  }

  /** How many layers have a router. */
  public int layers() {
    return tables.size();
  }

  /** That of every router. */
  public ExpertChoice choice() {
    return ((TopKRouting) tables.getFirst().node()).choice();
  }

  /** The graph with a {@link LoadBalancing} before its loss. */
  public Dag apply(float coefficient, Buffer load) {
    List<Value> inputs = new ArrayList<>(loss.inputs());
    inputs.addAll(tables);
    if (coefficient != 0) {
      tables.forEach(table -> inputs.add(table.inputs().getFirst()));
    }
    Node balancing = new LoadBalancing(choice(), layers(), coefficient, load);
    Value hidden = loss.inputs().getFirst().part("balance", balancing, inputs);
    return Dag.of(loss.with(loss.node(), List.of(hidden, loss.inputs().getLast())));
  }
}
