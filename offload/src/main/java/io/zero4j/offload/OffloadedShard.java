package io.zero4j.offload;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Convert;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.store.Store;
import java.util.List;

/** A shard of which some part lives off the device. */
class OffloadedShard implements Store.Shard {
  final Lanes lanes;
  final Mover mover;

  /** In the training precision. */
  final Stored weights;

  /** The exact weights, which may be {@link #weights} themselves, then the moments. */
  final List<Stored> quantities;

  OffloadedShard(Lanes lanes, Mover mover, Stored weights, List<Stored> quantities) {
    this.lanes = lanes;
    this.mover = mover;
    this.weights = weights;
    this.quantities = quantities;
    mover.expectOnDevice(List.of(weights));
    quantities.stream()
        .filter(quantity -> quantity.tier().isStaged())
        .forEach(quantity -> mover.expectOnHost(List.of(quantity)));
  }

  /** Whether the weights are a rounded copy of the masters. */
  final boolean isMixed() {
    return !weights.equals(quantities.getFirst());
  }

  @Override
  public final Buffer weights(Buffer room) {
    if (weights.tier() == Tier.DEVICE) {
      return weights.buffer();
    }
    mover.fetch(weights, room);
    return room;
  }

  @Override
  public final void read(Quantity quantity, long first, Buffer to) {
    Stored range = quantities.get(quantity.index()).slice(first, to.elements());
    if (range.type() == to.type()) {
      mover.fetch(range, to);
      return;
    }
    mover.inTiles(
        0,
        to.elements(),
        (at, count) ->
            convert(mover.toDevice(range.slice(at, count), true).buffer(), to.slice(at, count)));
  }

  @Override
  public final void write(Quantity quantity, long first, Buffer from) {
    write(from, quantities.get(quantity.index()).slice(first, from.elements()));
    if (quantity.equals(Quantity.WEIGHTS) && isMixed()) {
      write(from, weights.slice(first, from.elements()));
    }
  }

  private void write(Buffer from, Stored range) {
    if (range.type() == from.type()) {
      mover.put(from, range);
      return;
    }
    mover.inTiles(
        0,
        from.elements(),
        (at, count) -> {
          Mover.Loan rounded = mover.toDevice(range.slice(at, count), false);
          convert(from.slice(at, count), rounded.buffer());
          rounded.back().run();
        });
  }

  final void convert(Buffer from, Buffer to) {
    lanes.issue(Lane.GATHER, new Convert(from, to, false));
  }
}
