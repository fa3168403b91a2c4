package io.zero4j.sharding.schedule;

import java.util.List;

/**
 * Foresees which buckets are needed next. It may be wrong: that costs time and changes no result.
 */
public interface Lookahead {
  /** Everything is fetched on demand. */
  Lookahead NONE = (_, _) -> List.of();

  /** One bucket's turn in a pass. */
  record Use(int bucket, Pass pass) {}

  /** Hears of a use, and names up to {@link #depth} that are likely to follow, nearest first. */
  List<Use> after(int bucket, Pass pass);

  /** The most buckets that are fetched ahead. */
  default int depth() {
    return 0;
  }

  /** Hears that a micro-batch is over. */
  default void restart() {}
}
