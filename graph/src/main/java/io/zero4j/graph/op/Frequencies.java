package io.zero4j.graph.op;

import java.util.List;
import java.util.stream.IntStream;

/**
 * How fast rotary positions rotate each pair of a head. Pairs beyond these are not rotated.
 *
 * @param speeds in radians for each position
 * @param magnitude what the rotated pairs are multiplied by
 */
public record Frequencies(List<Float> speeds, float magnitude) {
  /** Pair i of n rotates at {@code base^(-i/n)}. */
  public static Frequencies of(double base, int pairs) {
    return scaled(base, pairs, 1, (_, speed) -> speed);
  }

  /** The same, with each speed changed to stretch the context. */
  public static Frequencies scaled(double base, int pairs, double magnitude, Scaling scaling) {
    return new Frequencies(
        IntStream.range(0, pairs)
            .mapToObj(pair -> (float) scaling.speed(pair, Math.pow(base, -(double) pair / pairs)))
            .toList(),
        (float) magnitude);
  }

  /** Gives a pair's speed from its plain one. */
  @FunctionalInterface
  public interface Scaling {
    double speed(int pair, double plain);
  }

  /** The elements of a head that are rotated. */
  public int width() {
    return 2 * speeds.size();
  }
}
