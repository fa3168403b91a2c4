package io.zero4j.sharding.exchange;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Convert;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.settings.Precision;

/** The communicator's own reduce-scatter and all-reduce, in place where the types allow. */
public final class PlainReduction implements Reduction {
  private final Wiring wiring;
  private final Lanes lanes;
  private final GradientSums sums;

  /**
   * Gradients in the wire's type, where theirs is another. One is enough, since reductions take
   * turns.
   */
  private final Buffer staging;

  public PlainReduction(Wiring wiring) {
    this.wiring = wiring;
    this.lanes = wiring.lanes();
    this.sums = new GradientSums(wiring);
    Precision precision = wiring.precision();
    DataType reduced = wiring.shardsGradients() ? precision.compute() : precision.accumulation();
    boolean convertsWhole = wiring.reduce().shard().size() > 1 && reduced != precision.wire();
    boolean convertsShard =
        wiring.reduce().replica().size() > 1 && precision.accumulation() != precision.wire();
    long largest =
        wiring.layout().buckets().stream()
            .flatMap(bucket -> bucket.trainable().stream())
            .mapToLong(convertsWhole ? Segment::elements : Segment::shardElements)
            .max()
            .orElse(0);
    staging =
        wiring.reserveOnWire(
            Category.BUFFERS, precision.wire(), convertsWhole || convertsShard ? largest : 0);
  }

  @Override
  public void reduceScatter(Bucket bucket, Buffer whole, Buffer shard, boolean add) {
    Buffer sent = inWireType(whole);
    Buffer landing =
        add || shard.type() != sent.type()
            ? sent.slice(wiring.shardIndex() * shard.elements(), shard.elements())
            : shard;
    lanes.issue(
        Lane.REDUCE,
        new Collective(
            wiring.reduce().shard(),
            "reduction of " + bucket.name(),
            Transfer.reduceScatter(sent, landing)));
    sums.take(landing, shard, add);
  }

  @Override
  public boolean allReduce(Bucket bucket, Buffer shard, Buffer lossFactor) {
    Buffer sent = inWireType(shard);
    lanes.issue(
        Lane.REDUCE,
        new Collective(
            wiring.reduce().replica(), "sum of " + bucket.name(), Transfer.allReduce(sent)));
    convert(sent, shard);
    return true;
  }

  /** Leaves the sum on one replica. */
  @Override
  public void reopen(Bucket bucket, Buffer shard) {
    if (wiring.reduce().replica().rank() > 0) {
      lanes.issue(Lane.REDUCE, new Clear(shard));
    }
  }

  private Buffer inWireType(Buffer gradients) {
    if (gradients.type() == staging.type()) {
      return gradients;
    }
    Buffer converted = staging.slice(0, gradients.elements());
    convert(gradients, converted);
    return converted;
  }

  private void convert(Buffer from, Buffer to) {
    if (!from.equals(to)) {
      lanes.issue(Lane.REDUCE, new Convert(from, to, false));
    }
  }
}
