package io.zero4j.sharding.exchange;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.schedule.Lane;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * The half of an {@link Exchange} that sums gradients: a reduce-scatter within the shard group, and
 * an all-reduce between replicas.
 */
public interface Reduction {
  /** The buckets that have gradients, in the order in which all ranks reduce them. */
  static List<Bucket> order(Layout layout) {
    return layout.buckets().reversed().stream()
        .filter(bucket -> bucket.trainable().isPresent())
        .sorted(Comparator.comparing(Bucket::spansBackward))
        .toList();
  }

  /**
   * Sums {@code whole} over the shard group, ending on the reduce lane, and writes or adds this
   * rank's part to {@code shard}. That part of {@code whole} may be {@code shard} itself, and is
   * spoilt if not.
   *
   * @param add false for the first reduction of the bucket in a step
   */
  void reduceScatter(Bucket bucket, Buffer whole, Buffer shard, boolean add);

  /** The lane on which a reduction starts, and so on which its input is best prepared. */
  default Lane firstReduceLane() {
    return Lane.REDUCE;
  }

  /**
   * Sums a gradient shard over its replicas, in place, on the reduce lane. This happens once a
   * step, unless it is {@linkplain #reopen reopened}.
   *
   * @param lossFactor one fp32 on the device: what the gradients are scaled by
   * @return false if the bucket waits to travel with later ones. Its sum then comes from {@link
   *     #takeLateSums}, by the time that the last bucket has been here
   */
  boolean allReduce(Bucket bucket, Buffer shard, Buffer lossFactor);

  /**
   * The sum of a bucket that waited.
   *
   * @param write issues the ops that put it into the bucket's shard
   */
  record LateSum(Bucket bucket, Consumer<Buffer> write) {}

  /** Those that have arrived since the last call. */
  default List<LateSum> takeLateSums() {
    return List.of();
  }

  /**
   * Lets a shard that has been all-reduced take more micro-batches of the same step: the next
   * all-reduce counts everything once.
   */
  void reopen(Bucket bucket, Buffer shard);

  /**
   * Hears the number of the step, from 1, that the coming reductions belong to.
   *
   * @return a number that is the same for steps with the same ops; a change drops captured graphs
   */
  default int beginStep(long step) {
    return 0;
  }

  /**
   * Issues what must follow a step's decision. Both buffers are one fp32 on the device.
   *
   * @param gradientFactor 0 if the step is skipped
   * @param lossFactor what the next step's gradients are scaled by
   */
  default void endStep(Buffer gradientFactor, Buffer lossFactor) {}

  /**
   * The device memory that carries over from step to step and cannot be made again from the
   * weights, by name. It is this rank's own, and means something only under the same layout, nodes
   * and settings. All zeros is a fresh start.
   */
  default Map<String, Buffer> state() {
    return Map.of();
  }

  /** What it decided at the start, in sentences for people. */
  default List<String> notes() {
    return List.of();
  }

  /** The modes that were asked for and have nothing to do under this layout, in sentences. */
  default List<String> warnings() {
    return List.of();
  }
}
