package io.zero4j.offload;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Convert;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.store.StateLayout;
import io.zero4j.sharding.store.Store;
import java.util.List;

/** A shard of which some part lives off the device. */
class OffloadedShard implements Store.Shard {
  final Lanes lanes;
  final StateTransfers transfers;
  final StateLayout layout;

  /** In the training precision. */
  final StoredBuffer weights;

  /** The exact weights, which may be {@link #weights} themselves, then the moments. */
  final List<StoredBuffer> quantities;

  OffloadedShard(
      Lanes lanes,
      StateTransfers transfers,
      StateLayout layout,
      StoredBuffer weights,
      List<StoredBuffer> quantities) {
    this.lanes = lanes;
    this.transfers = transfers;
    this.layout = layout;
    this.weights = weights;
    this.quantities = quantities;
    transfers.expectOnDevice(List.of(weights));
    quantities.stream()
        .filter(quantity -> quantity.type() != DataType.FP32)
        .forEach(quantity -> transfers.expectOnDevice(List.of(quantity)));
    quantities.stream()
        .filter(quantity -> quantity.tier().isStaged())
        .forEach(quantity -> transfers.expectOnHost(List.of(quantity)));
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
    transfers.fetch(weights, room);
    return room;
  }

  /** The part of a quantity that holds a range of the shard. */
  final StoredBuffer covering(Quantity quantity, long first, long count) {
    StoredBuffer all = quantities.get(quantity.index());
    return new StoredBuffer(all.tier(), layout.covering(quantity, all.buffer(), first, count));
  }

  @Override
  public final void read(Quantity quantity, long first, Buffer to) {
    StoredBuffer range = covering(quantity, first, to.elements());
    if (range.elements() == 0) {
      lanes.issue(Lane.GATHER, layout.reading(quantity, first, range.buffer(), to));
    } else if (range.type() == to.type()) {
      transfers.fetch(range, to);
    } else {
      transfers.inTiles(
          first,
          first + to.elements(),
          (at, count) -> {
            Buffer kept = transfers.toDevice(covering(quantity, at, count), true).buffer();
            lanes.issue(
                Lane.GATHER, layout.reading(quantity, at, kept, to.slice(at - first, count)));
          });
    }
  }

  @Override
  public final void write(Quantity quantity, long first, Buffer from) {
    write(quantity, quantities.get(quantity.index()), first, from);
    if (quantity.equals(Quantity.WEIGHTS) && isMixed()) {
      write(quantity, weights, first, from);
    }
  }

  private void write(Quantity quantity, StoredBuffer all, long first, Buffer from) {
    StoredBuffer range =
        new StoredBuffer(
            all.tier(), layout.covering(quantity, all.buffer(), first, from.elements()));
    if (range.elements() == 0) {
      return;
    }
    if (range.type() == from.type()) {
      transfers.put(from, range);
      return;
    }
    transfers.inTiles(
        first,
        first + from.elements(),
        (at, count) -> {
          StoredBuffer part =
              new StoredBuffer(all.tier(), layout.covering(quantity, all.buffer(), at, count));
          // A quantized block may reach past the range.
          StateTransfers.Loan rounded = transfers.toDevice(part, all.type() == DataType.UINT8);
          lanes.issue(
              Lane.GATHER,
              layout.writing(quantity, at, from.slice(at - first, count), rounded.buffer()));
          rounded.back().run();
        });
  }

  final void convert(Buffer from, Buffer to) {
    lanes.issue(Lane.GATHER, new Convert(from, to, false));
  }
}
