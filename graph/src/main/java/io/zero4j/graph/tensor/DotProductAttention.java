package io.zero4j.graph.tensor;

import io.zero4j.graph.Layers;
import io.zero4j.graph.Value;
import io.zero4j.graph.cnn.Rearrange;
import io.zero4j.graph.node.Attention;
import io.zero4j.graph.node.DropoutSite;
import io.zero4j.graph.node.Softmax;
import io.zero4j.graph.op.AxisPermutation;
import io.zero4j.runtime.BadInputException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Attention between sequences of any lengths, with a mask. Without one, and where queries, keys and
 * values have one shape, it is the fused kernel; otherwise the scores are made whole.
 *
 * @param scaled whether scores are divided by the root of the head size
 */
public record DotProductAttention(Layers layers, int heads, boolean scaled) {
  /**
   * Each input is [steps, heads x size], after any axes that they share.
   *
   * @param mask for each key, 0 if no query is to see it
   */
  public Value apply(Value queries, Value keys, Value values, @Nullable Value mask) {
    Value q = byHead(queries);
    Value k = byHead(keys);
    Value v = byHead(values);
    float scale = scaled ? (float) (1 / Math.sqrt(q.shape().width())) : 1;
    Value mixed;
    if (mask == null && q.shape().equals(k.shape()) && q.shape().equals(v.shape())) {
      Attention.Scores all = new Attention.Scores(false, Integer.MAX_VALUE, scale);
      Attention fused = new Attention(heads, heads, all, new DropoutSite(0, 0));
      mixed = layers.apply("attention", NodeAdapter.overFirstAxis(fused), q.concat(2, k, v));
    } else {
      Value scores = layers.apply("scores", new MatMul(false, true), swapped(q), swapped(k));
      scores =
          mask == null
              ? scores.times(scale)
              : Elementwise.of(
                  layers,
                  ScalarFunction.MASKED_SCORE,
                  scale,
                  scores,
                  mask.reshape(q.shape().sizes().getFirst(), 1, 1, -1));
      Value weights = layers.apply("softmax", new Softmax(), scores);
      mixed = swapped(layers.apply("mix", new MatMul(false, false), weights, swapped(v)));
    }
    List<Integer> sizes = queries.shape().withWidth(values.shape().width()).sizes();
    return mixed.reshape(sizes.stream().mapToInt(size -> size).toArray());
  }

  /** As [sequences, steps, heads, size]. */
  private Value byHead(Value input) {
    List<Integer> sizes = input.shape().sizes();
    if (sizes.size() < 2 || input.shape().width() % heads != 0) {
      throw new BadInputException("%s is no sequence of %d heads".formatted(input, heads));
    }
    return input.reshape(-1, sizes.get(sizes.size() - 2), heads, input.shape().width() / heads);
  }

  /** Swaps the steps and the heads. */
  private Value swapped(Value input) {
    return layers.apply(
        "heads",
        new Rearrange(new AxisPermutation(input.shape().sizes(), List.of(0, 2, 1, 3))),
        input);
  }
}
