package io.zero4j.offload;

import io.zero4j.offload.StateTransfers.Loan;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.optim.Update;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.store.StateLayout;
import io.zero4j.sharding.store.Store;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.ObjLongConsumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * A trained shard that is updated tile by tile. The first tiles pass through the device while the
 * host updates the others, and either way the new weights go straight on to where forward needs
 * them.
 */
final class TiledShard extends OffloadedShard implements Store.TrainedShard {
  private final StoredBuffer gradients;
  private final RingBuffer gradientRing;
  private final HostUpdates host;

  /** The first element that the host updates. */
  private final long split;

  /**
   * What the shards of one store share.
   *
   * @param gradientRing where gradients are summed and measured before they leave
   */
  record Shared(Lanes lanes, StateTransfers transfers, RingBuffer gradientRing, HostUpdates host) {}

  TiledShard(
      Shared shared,
      StoredBuffer weights,
      List<StoredBuffer> quantities,
      StoredBuffer gradients,
      StateLayout layout,
      double hostShare) {
    super(shared.lanes(), shared.transfers(), layout, weights, quantities);
    this.gradients = gradients;
    this.gradientRing = shared.gradientRing();
    this.host = shared.host();
    long grains = Math.ceilDiv(weights.elements(), StateTransfers.TILE_GRAIN);
    split =
        Math.min(
            weights.elements(),
            Math.round((1 - hostShare) * (double) grains) * StateTransfers.TILE_GRAIN);
    expectLoans(hostShare);
  }

  /** Goes by the share and not the split, so that memory does not depend on the number of cores. */
  private void expectLoans(double hostShare) {
    List<StoredBuffer> all = new ArrayList<>(quantities);
    all.add(gradients);
    if (isMixed()) {
      all.add(weights);
    }
    if (hostShare < 1) {
      transfers.expectOnDevice(all);
    } else if (layout.lendsMomentum()) {
      transfers.expectOnDevice(List.of(quantities.get(1)));
    }
    if (hostShare > 0) {
      transfers.expectOnHost(all);
    }
    if (gradients.tier() != Tier.DEVICE) {
      // One is reduced while the other leaves.
      gradientRing.require(2 * gradients.buffer().bytes());
    }
  }

  @Override
  public void withGradients(boolean load, Consumer<Buffer> ops) {
    if (gradients.tier() == Tier.DEVICE) {
      ops.accept(gradients.buffer());
      return;
    }
    Buffer sum = gradientRing.take(gradients.type(), gradients.elements());
    if (load) {
      transfers.fetch(gradients, sum);
    }
    ops.accept(sum);
    transfers.put(sum, gradients);
  }

  @Override
  public void withMomentum(long first, long count, ObjLongConsumer<Buffer> ops) {
    transfers.inTiles(
        0,
        count,
        (at, length) -> {
          Loan part = transfers.toDevice(covering(Quantity.moment(0), first + at, length), true);
          ops.accept(part.buffer(), at);
          part.back().run();
        });
  }

  @Override
  public void update(UpdateInputs inputs) {
    updateTiles(inputs, null);
  }

  @Override
  public Buffer updatedWeights(UpdateInputs inputs, Buffer room) {
    boolean stays = weights.tier() == Tier.DEVICE;
    updateTiles(inputs, stays ? null : room);
    return stays ? weights.buffer() : room;
  }

  private void updateTiles(UpdateInputs inputs, @Nullable Buffer room) {
    transfers.inTiles(
        0, split, (first, count) -> new Tile(first, count, false).update(inputs, room));
    transfers.inTiles(
        split,
        weights.elements(),
        (first, count) -> new Tile(first, count, true).update(host.inputs(), room));
  }

  private final class Tile {
    private final long first;
    private final long count;
    private final boolean onHost;

    Tile(long first, long count, boolean onHost) {
      this.first = first;
      this.count = count;
      this.onHost = onHost;
    }

    void update(UpdateInputs inputs, @Nullable Buffer room) {
      Buffer sum = borrow(gradients.slice(first, count), true).buffer();
      List<Loan> exact =
          IntStream.range(0, quantities.size())
              .mapToObj(index -> borrow(covering(new Quantity(index), first, count), true))
              .toList();
      Loan rounded = isMixed() ? borrow(weights.slice(first, count), false) : exact.getFirst();
      Buffer masters = exact.getFirst().buffer();
      List<Buffer> moments = exact.stream().skip(1).map(Loan::buffer).toList();
      if (onHost) {
        Update.State state = new Update.State(sum, masters, moments, rounded.buffer());
        lanes.issue(Lane.HOST, host.task(state, layout.updates(inputs, first, state)));
      } else {
        // Rounding is apart, because a skipped update would leave the borrowed weights unwritten.
        layout
            .updates(inputs, first, new Update.State(sum, masters, moments, masters))
            .forEach(update -> lanes.issue(Lane.GATHER, update));
        if (isMixed()) {
          convert(masters, rounded.buffer());
        }
      }
      if (isMixed()) {
        rounded.back().run();
      }
      exact.forEach(loan -> loan.back().run());
      if (room != null) {
        transfers.fetch(rounded.here(), room.slice(first, count));
      }
    }

    private Loan borrow(StoredBuffer part, boolean load) {
      if (part.elements() == 0) {
        return Loan.inPlace(part);
      }
      return onHost ? transfers.toHost(part, load) : transfers.toDevice(part, load);
    }
  }
}
