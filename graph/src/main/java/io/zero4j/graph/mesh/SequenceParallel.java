package io.zero4j.graph.mesh;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Node;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Attention;
import io.zero4j.graph.node.Input;
import io.zero4j.graph.node.QkNorm;
import io.zero4j.graph.node.Reshape;
import io.zero4j.graph.node.RotaryEmbedding;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.mesh.MeshAxis;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Sequence parallelism, as in DeepSpeed-Ulysses. Each rank has a part of every sequence, except in
 * attention, where it has some heads of all of it. Rotary embedding lies between the two
 * all-to-alls too, so positions, windows and packed records are as they are on one rank.
 */
final class SequenceParallel implements Reshaper {
  private final MeshAxis axis;

  /** For each value from a block's queries, keys and values up to its attention, that attention. */
  private final Map<Value, Attention> leadsTo = new HashMap<>();

  SequenceParallel(Dag graph, MeshAxis axis) {
    this.axis = axis;
    for (Value value : graph.values()) {
      if (value.node() instanceof Attention attention) {
        Value before = value;
        do {
          before = before.inputs().getFirst();
          leadsTo.put(before, attention);
        } while (takesWholeSequences(before));
      }
    }
  }

  private static boolean takesWholeSequences(Value value) {
    return value.node() instanceof RotaryEmbedding || value.node() instanceof QkNorm;
  }

  @Override
  public Value replace(Value value, List<Value> inputs) {
    Value own = value.with(ownNode(value), inputs);
    Attention ahead = leadsTo.get(value);
    if (ahead != null && !takesWholeSequences(value)) {
      return own.part(
          "scatter_heads", new ScatterHeads(axis, ahead.heads(), ahead.keyHeads()), List.of(own));
    }
    return switch (value.node()) {
      case Input _, TokenPlaces _ -> own.part("own", new OwnTokens(axis), List.of(own));
      case Attention _ -> own.part("gather_heads", new GatherHeads(axis), List.of(own));
      default -> own;
    };
  }

  private Node ownNode(Value value) {
    Attention ahead = leadsTo.get(value);
    return switch (value.node()) {
      case Reshape _ -> new Reshape(value.shape().withSize(0, ownLength(value)).sizes());
      case RotaryEmbedding rotary when ahead != null ->
          new RotaryEmbedding(
              rotary.speeds(),
              ahead.heads() / axis.size() + Math.ceilDiv(ahead.keyHeads(), axis.size()));
      case RotaryEmbedding _ ->
          throw new BadInputException(
              "sequence_parallel_size cannot split " + value.name() + ": set it to 1");
      default -> TensorParallel.withShareOfHeads(value.node(), axis.size());
    };
  }

  private int ownLength(Value value) {
    return value.shape().sizes().getFirst() / axis.size();
  }
}
