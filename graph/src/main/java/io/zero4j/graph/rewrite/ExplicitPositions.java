package io.zero4j.graph.rewrite;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.graph.mesh.TokenPlaces;
import io.zero4j.graph.node.Attention;
import io.zero4j.graph.node.Embedding;
import io.zero4j.graph.node.Input;
import io.zero4j.graph.node.RotaryEmbedding;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Gives a language model's tokens their positions as an input, in place of their places in the row.
 * A token then attends only to as many tokens before it as its position says. That packs several
 * records into a row, and lets a row go on from a key-value cache.
 */
public final class ExplicitPositions implements Rewriter.Rule {
  /** The new input's name is that of the ids, and then this. */
  public static final String SUFFIX = ".positions";

  private final int most;
  private @Nullable Value positions;

  private ExplicitPositions(int most) {
    this.most = most;
  }

  /** For a graph whose first input is the ids, with positions below {@code most}. */
  public static Dag apply(Dag graph, int most) {
    return Rewriter.rewrite(graph, List.of(new ExplicitPositions(most)));
  }

  @Override
  public Value apply(Value value, Rewriter graph) {
    if (positions == null) {
      Shape shape = Shape.of(Shape.Kind.IDS, most, value.shape().width());
      positions = value.part(SUFFIX.substring(1), new Input(shape), List.of());
    }
    return switch (value.node()) {
      case Attention _, RotaryEmbedding _ ->
          value.with(value.node(), List.of(value.inputs().getFirst(), positions));
      case TokenPlaces _ -> positions;
      case Embedding both when both.positions() != null -> {
        Value tokens =
            value.with(new Embedding(both.tokens(), null, both.paddingId()), value.inputs());
        yield tokens.plus(
            value.with(
                new Embedding(Objects.requireNonNull(both.positions()), null, -1),
                List.of(positions)));
      }
      default -> value;
    };
  }
}
