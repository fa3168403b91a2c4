package io.zero4j.graph.op;

/**
 * How fast rotary positions turn each pair of a head, in radians for each position. Pair i of n
 * turns at {@code base^(-i/n)}, unless it is slowed to stretch the context: by {@code factor} if
 * its frequency is at most {@code slow}, not at all from {@code fast} on, and by a blend in
 * between.
 */
public record Frequencies(double base, double factor, double slow, double fast) {
  /** Every pair is slowed by {@code factor}. */
  public static Frequencies linear(double base, double factor) {
    return new Frequencies(base, factor, Double.MAX_VALUE / 2, Double.MAX_VALUE);
  }

  /** The bounds are counted in turns within the {@code context} that the model first had. */
  public static Frequencies llama3(
      double base, double factor, double slowTurns, double fastTurns, int context) {
    double oneTurn = 2 * Math.PI / context;
    return new Frequencies(base, factor, slowTurns * oneTurn, fastTurns * oneTurn);
  }

  double of(int pair, int pairs) {
    double plain = Math.pow(base, -(double) pair / pairs);
    double kept = Math.clamp((plain - slow) / (fast - slow), 0, 1);
    return plain * (kept + (1 - kept) / factor);
  }
}
