package io.zero4j.sharding.exchange;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import java.util.List;
import java.util.function.Supplier;

/** The half of an {@link Exchange} that all-gathers weights. */
public interface Gather {
  /**
   * One segment's weights.
   *
   * @param shard gives this rank's shard, which may already be in place. It is asked only if the
   *     shard is needed, since that may bring it from afar
   * @param whole room for all shards
   */
  record Weights(Segment segment, Supplier<Buffer> shard, Buffer whole) {}

  /**
   * Fills whole weights from the shard group, on the gather lane.
   *
   * @param version changes whenever the bucket's weights may have
   */
  void gather(Bucket bucket, List<Weights> weights, long version);

  /**
   * Whether a gather leaves a segment's weights as they are. If not, it changes this rank's part
   * too, so that all ranks compute alike, and the shard must live outside the whole buffer.
   */
  default boolean gathersExactly(Bucket bucket, Segment segment) {
    return true;
  }

  /**
   * Hears that a pooled bucket's frozen weights may have been written, which is the only way that
   * they change. All ranks call this together. The whole buffer may be in another bucket's use.
   */
  default void frozenWritten(Bucket bucket, Weights frozen) {}

  /** What it decided at the start, in sentences for people. */
  default List<String> notes() {
    return List.of();
  }

  /** The modes that were asked for and have nothing to do under this layout, in sentences. */
  default List<String> warnings() {
    return List.of();
  }
}
