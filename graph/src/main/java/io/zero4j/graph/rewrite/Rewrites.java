package io.zero4j.graph.rewrite;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Units;
import io.zero4j.runtime.DataType;
import java.util.List;

/** The order of the rewrites that every model gets. */
public final class Rewrites {
  private static final Rewriter.Rule CONCATS = new ConcatFusion();
  private static final Rewriter.Rule RESIDUALS = new ResidualFusion();
  private static final Rewriter.Rule RECTIFIERS = new RectifierFusion();
  private static final Rewriter.Rule ADAPTERS = new LoraRewrite();
  private static final Rewriter.Rule EXPERTS = new ExpertAdapters();
  private static final Rewriter.Rule CODES = new QuantizedBase();
  private static final Rewriter.Rule LOSS = new LossFusion();
  private static final Rewriter.Rule RELUS = new LinearReluFusion();

  private Rewrites() {}

  /**
   * Adapters come after stacking, so that they are stacked too, and before a head is fused away.
   */
  public static Dag standard(Dag graph) {
    return graph.result().modelHasLora()
        ? Rewriter.rewrite(
            Rewriter.rewrite(graph, List.of(CONCATS, RESIDUALS)),
            List.of(ADAPTERS, EXPERTS, CODES, LOSS))
        : Rewriter.rewrite(graph, List.of(CONCATS, RESIDUALS, RECTIFIERS, LOSS));
  }

  /** Fuses adapters into their layers, which a split must have seen apart, and FP8 must not. */
  public static Dag fuseAdapters(Dag graph, Units units, DataType type) {
    return type == DataType.BF16 && graph.result().modelHasLora()
        ? Rewriter.rewrite(graph, List.of(new AdapterFusion(units)))
        : graph;
  }

  /**
   * The fusions that come last, since a split or FP8 would not know their nodes for linear layers.
   */
  public static Dag last(Dag graph, Units units, DataType type) {
    return Rewriter.rewrite(
        graph, type == DataType.BF16 ? List.of(RELUS, new GatedMlpFusion(units)) : List.of(RELUS));
  }

  /** Only what changes the mathematics: the oracle of the fusions. */
  public static Dag unfused(Dag graph) {
    return Rewriter.rewrite(graph, List.of(ADAPTERS, EXPERTS, CODES));
  }
}
