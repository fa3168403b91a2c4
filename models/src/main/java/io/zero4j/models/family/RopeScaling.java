package io.zero4j.models.family;

import io.zero4j.graph.op.Frequencies;
import io.zero4j.models.file.ConfigFile;
import java.util.List;

/**
 * The ways to stretch a context by slowing rotary pairs, as Transformers defines them.
 *
 * @param context the tokens that the model was first trained on
 * @param stretch its longest sequence now, over that
 */
record RopeScaling(ConfigFile file, double base, int pairs, int context, double stretch) {
  Frequencies linear() {
    double factor = positive("factor", 0);
    return Frequencies.scaled(base, pairs, 1, (_, plain) -> plain * (1 / factor));
  }

  /**
   * Pairs that rotate few times within the context are slowed, fast ones not, and the rest in part.
   */
  Frequencies llama3() {
    double slow = positive("low_freq_factor", 0);
    double fast = positive("high_freq_factor", 0);
    if (fast <= slow) {
      throw file.refuse("high_freq_factor", "use a number above low_freq_factor, " + slow);
    }
    double factor = positive("factor", 0);
    return Frequencies.scaled(
        base,
        pairs,
        1,
        (_, plain) ->
            blend(plain, factor, (plain * context / (2 * Math.PI) - slow) / (fast - slow)));
  }

  /** The same with a ramp over the pairs' numbers, and sharper attention. */
  Frequencies yarn() {
    double factor = positive("factor", stretch);
    boolean whole = file.flag("truncate", true);
    double first = pairTurning(positive("beta_fast", 32));
    double last = pairTurning(positive("beta_slow", 1));
    double low = Math.max(0, whole ? Math.floor(first) : first);
    double high = Math.min(2 * pairs - 1, whole ? Math.ceil(last) : last);
    double own = file.has("mscale") ? file.number("mscale", 0) : 0;
    double all = file.has("mscale_all_dim") ? file.number("mscale_all_dim", 0) : 0;
    double sharpness =
        own > 0 && all > 0 ? sharpness(factor, own) / sharpness(factor, all) : sharpness(factor, 1);
    return Frequencies.scaled(
        base,
        pairs,
        positive("attention_factor", sharpness),
        (pair, plain) ->
            blend(plain, factor, 1 - (pair - low) / (high == low ? 0.001 : high - low)));
  }

  /** Each pair has a factor of its own, in the list that {@code key} holds. */
  Frequencies longRope(String key) {
    List<Double> factors = file.numbers(key);
    if (factors.size() != pairs || factors.stream().anyMatch(factor -> factor.floatValue() == 0)) {
      throw file.refuse(
          key, "give a number above 0 for each of the " + pairs + " rotated pairs of a head");
    }
    double factor = positive("factor", stretch);
    double sharpness =
        factor <= 1 ? 1 : Math.sqrt(1 + Math.log(factor) / Math.log(Math.max(2, context)));
    return Frequencies.scaled(
        base,
        pairs,
        positive("attention_factor", sharpness),
        (pair, plain) -> plain / factors.get(pair));
  }

  /** The number of the pair that rotates this often within the context. */
  private double pairTurning(double turns) {
    return pairs * Math.log(context / (2 * Math.PI * turns)) / Math.log(base);
  }

  private static double sharpness(double factor, double weight) {
    return factor <= 1 ? 1 : 1 + 0.1 * weight * Math.log(factor);
  }

  private static double blend(double plain, double factor, double keptShare) {
    double kept = Math.clamp(keptShare, 0, 1);
    return plain * (kept + (1 - kept) / factor);
  }

  private double positive(String key, double fallback) {
    return Rope.positive(file, key, fallback);
  }
}
