package io.zero4j.config;

import static io.zero4j.config.Key.applied;
import static io.zero4j.config.ValueType.whole;

import io.zero4j.zeroplus.compress.GradientCompression;
import java.util.List;
import java.util.Optional;

/** The keys of gradient compression, and how they resolve. */
final class CompressionKeys {
  static final String SECTION = "gradient_compression";

  private static final String TYPE = SECTION + ".type";
  private static final String RANK = SECTION + ".rank";
  private static final String DENSITY = SECTION + ".density";
  private static final String START = SECTION + ".start_step";
  private static final String POWER_SGD = "powersgd";
  private static final String TOP_K = "topk";
  private static final String NONE = "none";

  private CompressionKeys() {}

  static List<Key> keys() {
    return List.of(
        applied(
                TYPE,
                ValueType.oneOf(NONE, POWER_SGD, TOP_K),
                "Compress the all-reduce between replicas, with error feedback. It costs some loss for each step. Needs stage 0, or `mics_shard_size`")
            .orElse(NONE),
        applied(RANK, whole(1, 1024), "The columns of the two factors that are sent for a matrix")
            .orElse("4")
            .only(ofType(POWER_SGD)),
        applied(
                DENSITY,
                ValueType.number("a number above 0, up to 1", share -> share > 0 && share <= 1),
                "The share of each matrix's entries that a rank sends")
            .orElse("0.02")
            .only(ofType(TOP_K)),
        applied(START, whole(1, Long.MAX_VALUE), "The first compressed step, counted from 1")
            .orElse("10")
            .only(ofType(POWER_SGD, TOP_K)));
  }

  private static KeyCondition ofType(String... types) {
    return new KeyCondition(
        "with " + TYPE + " " + String.join(" or ", types),
        values -> List.of(types).contains(values.word(TYPE)));
  }

  /** Call this while {@code mics_shard_size} still reads as it was written. */
  static void requireReplication(Values values) {
    if (!values.word(TYPE).equals(NONE)
        && values.stage() > 0
        && values.count(ZeroPlus.SHARD_GROUP) <= 0
        && !values.isRefused(ZeroPlus.SHARD_GROUP)) {
      String reason =
          "it acts between replicas, and stage %d shards over all ranks; set %s to the ranks in a node, or use stage 0"
              .formatted(values.stage(), ZeroPlus.SHARD_GROUP);
      if (values.context().use() == Context.Use.PART_OF_JOB) {
        values.ignore(TYPE, reason);
      } else {
        values.refuse(TYPE, reason);
      }
    }
  }

  static Optional<GradientCompression> resolve(Values values, int replicas) {
    if (replicas == 1 && !values.word(TYPE).equals(NONE)) {
      values.ignore(TYPE, "the job has one replica, so no gradient crosses between replicas");
    }
    long start = values.whole(START);
    return switch (values.word(TYPE)) {
      case POWER_SGD ->
          Optional.of(
              new GradientCompression(new GradientCompression.LowRank(values.count(RANK)), start));
      case TOP_K ->
          Optional.of(
              new GradientCompression(
                  new GradientCompression.Sparse(values.number(DENSITY)), start));
      default -> Optional.empty();
    };
  }
}
