package io.zero4j.graph.rewrite;

import io.zero4j.graph.Dag;
import java.util.List;

/** The rewrites that every model gets. */
public final class Fusions {
  private static final List<Rewriter.Rule> RULES =
      List.of(new ConcatFusion(), new ResidualFusion(), new LossFusion());

  private Fusions() {}

  public static Dag apply(Dag graph) {
    return Rewriter.rewrite(graph, RULES);
  }
}
