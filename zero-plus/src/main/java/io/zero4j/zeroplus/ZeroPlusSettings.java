package io.zero4j.zeroplus;

import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.zeroplus.compress.GradientCompression;
import io.zero4j.zeroplus.quantize.BlockQuantizer;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * What goes on the wire. In a shard group of one, only compression has anything to do.
 *
 * @param shardGroup the consecutive ranks that share one copy of the state; fewer than the world is
 *     hybrid sharding
 * @param blockElements the values that share a scale, wherever they are quantized
 * @param compression of the all-reduce between the shard groups
 */
public record ZeroPlusSettings(
    int shardGroup,
    int blockElements,
    Weights weights,
    Optional<Gradients> gradients,
    Optional<GradientCompression> compression) {
  /**
   * How weights are gathered at stage 3.
   *
   * @param quantized whether they travel as int8 (qwZ)
   * @param frozenQuantized whether frozen shards are kept as int8
   * @param secondaryGroup the consecutive ranks that keep a second copy between them (hpZ); it
   *     divides the shard group, and is 1 for none
   * @param hierarchical whether a gather goes across the nodes first, and then within each
   */
  public record Weights(
      boolean quantized, boolean frozenQuantized, int secondaryGroup, boolean hierarchical) {
    public static final Weights PLAIN = new Weights(false, false, 1, false);
  }

  /**
   * How gradients are quantized (qgZ).
   *
   * @param bits in the last hop, which crosses the nodes if there are several
   * @param bitsInNode in the first of two hops
   * @param exactFromStep the first step, counted from 1, whose gradients are not quantized
   */
  public record Gradients(
      int bits, int bitsInNode, OptionalLong exactFromStep, Optional<Loco> loco) {}

  /**
   * Error feedback.
   *
   * @param beta how much of the error is kept at each reduction
   * @param resetSteps the steps after which it is dropped
   */
  public record Loco(float beta, int resetSteps) {}

  /** Whether the plain exchange does all that is asked. */
  public boolean isPlain() {
    return weights.equals(Weights.PLAIN) && gradients.isEmpty() && compression.isEmpty();
  }

  /** Frozen shards in int8 start on a block, so that the blocks do not depend on the ranks. */
  public Layout.Cut cut(boolean movesWeights) {
    return new Layout.Cut(shardGroup, movesWeights, weights.frozenQuantized ? blockElements : 1);
  }

  BlockQuantizer quantizer(int bits) {
    return new BlockQuantizer(bits, blockElements);
  }

  /** Whether a segment's shard is kept as a message. One that stays gathered would gain nothing. */
  boolean storesCodes(Bucket bucket, Segment segment) {
    return weights.frozenQuantized && bucket.isPooled() && segment.isFrozen();
  }
}
