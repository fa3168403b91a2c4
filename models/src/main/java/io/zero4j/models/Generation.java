package io.zero4j.models;

import io.zero4j.runtime.host.CounterRng;
import java.util.Arrays;
import java.util.Set;
import java.util.function.Function;
import java.util.function.ToIntFunction;
import java.util.stream.IntStream;

/**
 * Continues a prompt, token by token.
 *
 * @param logits runs a piece, and gives its logits on the host
 * @param choice picks the next token from logits
 */
public record Generation(
    Decoding decoding, Function<Decoding.Piece, float[]> logits, ToIntFunction<float[]> choice) {
  /**
   * Up to {@code most} new tokens, the last of which may be one of {@code ends}. Whenever the cache
   * is full, it starts again from the later half of what it held.
   */
  public int[] after(int[] prompt, int most, Set<Integer> ends) {
    int capacity = decoding.capacity();
    int[] ids = Arrays.copyOf(prompt, prompt.length + most);
    int count = prompt.length;
    int start = Math.max(0, count - capacity);
    int cached = start;
    while (count < ids.length && (count == prompt.length || !ends.contains(ids[count - 1]))) {
      if (count - start > capacity) {
        start = count - Math.ceilDiv(capacity, 2);
        cached = start;
      }
      int end = Math.min(count, cached + Decoding.PIECE);
      Decoding.Piece piece = decoding.piece(Arrays.copyOfRange(ids, cached, end), cached - start);
      float[] next = logits.apply(piece);
      cached += piece.tokens();
      if (cached == count) {
        ids[count++] = choice.applyAsInt(next);
      }
    }
    return Arrays.copyOfRange(ids, prompt.length, count);
  }

  /** The first of the largest. */
  public static int greedy(float[] logits) {
    return IntStream.range(0, logits.length)
        .reduce(0, (best, id) -> logits[id] > logits[best] ? id : best);
  }

  /** Draws from the softmax of {@code logits / temperature}: the same tokens for the same seed. */
  public static ToIntFunction<float[]> sampling(double temperature, long seed) {
    long key = CounterRng.key(seed, "sampling");
    long[] draws = {0};
    return logits -> {
      int likeliest = greedy(logits);
      double[] sums =
          IntStream.range(0, logits.length)
              .mapToDouble(id -> Math.exp((logits[id] - logits[likeliest]) / temperature))
              .toArray();
      Arrays.parallelPrefix(sums, Double::sum);
      double point =
          Math.scalb((double) (CounterRng.bits(key, draws[0]++) >>> 11), -53)
              * sums[sums.length - 1];
      return IntStream.range(0, sums.length)
          .filter(id -> sums[id] > point)
          .findFirst()
          .orElse(likeliest);
    };
  }
}
