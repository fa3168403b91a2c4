package io.zero4j.graph.rewrite;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.Dag;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.node.Attention;
import io.zero4j.graph.op.CachedAttention;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.AttentionShape;
import java.util.List;
import java.util.function.LongFunction;

/**
 * Makes a graph of one sequence go on from the keys and values of earlier passes, for generation.
 */
public final class KeyValueCache {
  private KeyValueCache() {}

  /**
   * Rewrites a graph whose first input is the ids.
   *
   * @param capacity the most tokens in all
   * @param caches gives each attention in turn a buffer of so many elements, which outlives the
   *     pass
   */
  public static Dag apply(Dag graph, int capacity, LongFunction<Buffer> caches) {
    Rewriter.Rule rule =
        (value, _) -> {
          if (!(value.node() instanceof Attention attention)) {
            return value;
          }
          long perToken = 2L * attention.keyHeads() * value.inputShapes().getFirst().width();
          return value.with(
              new Cached(attention, caches.apply(capacity * perToken)), value.inputs());
        };
    return Rewriter.rewrite(ExplicitPositions.apply(graph, capacity), List.of(rule));
  }

  private record Cached(Attention attention, Buffer cache) implements Node {
    @Override
    public Shape shape(List<Shape> inputs) {
      return attention.shape(inputs);
    }

    @Override
    public boolean takesIntegers(int input) {
      return attention.takesIntegers(input);
    }

    @Override
    public void forward(ForwardContext context) {
      AttentionShape shape = attention.sizes(1, context.inputShape(0));
      context.launch(
          new CachedAttention(
              shape,
              attention.scores().window(),
              context.input(0),
              context.input(1),
              cache,
              context.output()));
    }

    @Override
    public void backward(BackwardContext context) {
      throw new IllegalStateException("generation has no backward pass");
    }
  }
}
