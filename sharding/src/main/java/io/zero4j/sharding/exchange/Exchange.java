package io.zero4j.sharding.exchange;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.schedule.Pass;
import java.util.List;

/**
 * Moves a bucket's weights and gradients between ranks. It is called only for groups of more than
 * one.
 */
public interface Exchange {
  /** One segment's weights: this rank's shard, which may already be in place, and room for all. */
  record Weights(Segment segment, Buffer shard, Buffer whole) {}

  /**
   * Fills whole weights from the shard group, on the gather lane.
   *
   * @param version changes whenever the bucket's weights may have
   */
  void gather(Bucket bucket, List<Weights> weights, Pass pass, long version);

  /**
   * Sums {@code whole} over the shard group, on the reduce lane, and writes or adds this rank's
   * part to {@code shard}. That part of {@code whole} may be {@code shard} itself, and is spoilt if
   * not.
   */
  void reduce(Bucket bucket, Buffer whole, Buffer shard, boolean add);

  /**
   * Sums a gradient shard over its replicas, in place, on the reduce lane. This happens once a
   * step.
   */
  void combine(Bucket bucket, Buffer shard);
}
