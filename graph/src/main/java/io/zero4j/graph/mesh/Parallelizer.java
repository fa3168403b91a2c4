package io.zero4j.graph.mesh;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Embedding;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.mesh.Mesh;
import java.util.List;

/**
 * Rewrites a language model's graphs for a mesh. The result is the same for every rank: a node asks
 * for its rank when it runs, and the engine knows which part of a parameter is whose.
 */
public final class Parallelizer {
  private final Mesh mesh;
  private final DividedParameters divided = new DividedParameters();

  public Parallelizer(Mesh mesh) {
    this.mesh = mesh;
  }

  public Mesh mesh() {
    return mesh;
  }

  /**
   * For a graph that ends in its loss, and has had the standard rewrites.
   *
   * @throws BadInputException if the mesh does not divide its sizes, with those that would
   */
  public Dag forTraining(Dag whole, int length) {
    if (mesh.isPlain()) {
      return whole;
    }
    SplitLimits limits = SplitLimits.of(whole);
    limits.require(mesh, length);
    List<Integer> queryChunks = Section.ofQueries(0, limits.keyHeads(), mesh.tensor()).chunks();
    return new SplitDropout(mesh, length, queryChunks).rewrite(split(whole, true));
  }

  /** For a graph that ends in one token's logits, which every rank then gets. */
  public Dag forGeneration(Dag whole) {
    return mesh.isPlain() ? whole : split(whole, false);
  }

  private Dag split(Dag whole, boolean dividesTokens) {
    Reshaper positions = Parallelizer::withPositionsApart;
    Dag graph = positions.rewrite(whole);
    if (mesh.tensor() > 1) {
      graph = new TensorParallel(graph, mesh.tensorAxis(), divided, dividesTokens).rewrite(graph);
    }
    if (mesh.sequence() > 1 && dividesTokens) {
      graph = new SequenceParallel(graph, mesh.sequenceAxis()).rewrite(graph);
    }
    return mesh.expertAxis().size() > 1
        ? new ExpertParallel(mesh.expertAxis(), divided).rewrite(graph)
        : graph;
  }

  /** A rank's first token need not be its sequence's. */
  private static Value withPositionsApart(Value value, List<Value> inputs) {
    if (!(value.node() instanceof Embedding(Parameter tokens, Parameter positions, int paddingId))
        || positions == null) {
      return value.with(value.node(), inputs);
    }
    Value places =
        value.part("places", new TokenPlaces(inputs.getFirst().shape().width()), List.of());
    return value
        .with(new Embedding(tokens, null, paddingId), inputs)
        .plus(value.with(new Embedding(positions, null, -1), List.of(places)));
  }
}
