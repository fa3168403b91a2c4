package io.zero4j.sharding.store;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.OptimizerGroups;
import io.zero4j.sharding.optim.QuantizedMoment;
import io.zero4j.sharding.optim.Update;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.settings.StateTypes;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * Where a shard's masters and moments lie in their buffers, and which ops read, write and update
 * them, wherever a store keeps those buffers. A buffer follows the shard's order, but a quantized
 * moment is in blocks, and Muon's matrices have no second moment.
 */
public final class StateLayout {
  /**
   * Elements of the segment that one op updates.
   *
   * @param key of their stochastic rounding
   */
  private record Run(int group, long start, long end, long key) {}

  private final OptimizerGroups groups;
  private final StateTypes types;
  private final Segment segment;
  private final int moments;
  private final long shardStart;
  private final List<Run> runs = new ArrayList<>();

  /**
   * Lays out this rank's shard of a segment.
   *
   * @throws BadInputException if a quantized block would hold parameters of two groups
   */
  public StateLayout(Wiring wiring, OptimizerGroups groups, Segment segment) {
    this.groups = groups;
    this.segment = segment;
    types = wiring.precision().state();
    moments = segment.isFrozen() ? 0 : wiring.settings().optimizer().rule().moments();
    shardStart = wiring.shardIndex() * segment.shardElements();
    List<Segment.Entry> entries = segment.isFrozen() ? List.of() : segment.entries();
    for (int index = 0; index < entries.size(); index++) {
      add(
          entries.get(index),
          index + 1 < entries.size()
              ? entries.get(index + 1).offset()
              : Sizes.roundUp(entries.getLast().end(), Segment.ALIGNMENT_ELEMENTS));
    }
  }

  /** Rounding is counted by parameter, so that it does not depend on the buckets. */
  private void add(Segment.Entry entry, long end) {
    int group = groups.of(entry.parameter());
    boolean aligned = entry.offset() % Segment.ALIGNMENT_ELEMENTS == 0;
    if (!runs.isEmpty() && runs.getLast().group == group && !(aligned && types.isRounded())) {
      Run last = runs.removeLast();
      runs.add(new Run(group, last.start, end, last.key));
    } else if (aligned || types.moments() != DataType.UINT8) {
      runs.add(
          new Run(
              group, entry.offset(), end, CounterRng.key(types.seed(), entry.parameter().name())));
    } else {
      throw new BadInputException(
          "%s would share a block of 8-bit moments with a parameter of another group: set optimizer.type to AdamW"
              .formatted(entry.parameter().name()));
    }
  }

  public List<Quantity> moments() {
    return IntStream.range(0, moments).mapToObj(Quantity::moment).toList();
  }

  /** Whether {@link Store.TrainedShard#withMomentum} will be called. */
  public boolean lendsMomentum() {
    return runs.stream().anyMatch(run -> groups.get(run.group).orthogonalized());
  }

  /** The type of a trained quantity's buffer. */
  public DataType type(Quantity quantity) {
    return quantity.equals(Quantity.WEIGHTS) ? types.masters() : types.moments();
  }

  /** The length of that buffer, which is the same on all ranks. */
  public long length(Quantity quantity) {
    long size = segment.shardElements();
    return LongStream.range(0, lendsMomentum() ? segment.shards() : 1)
        .map(shard -> between(quantity, shard * size, (shard + 1) * size))
        .max()
        .orElseThrow();
  }

  /** How much of a quantity's buffer lies between two elements of the segment. */
  private long between(Quantity quantity, long start, long end) {
    if (isQuantized(quantity)) {
      return QuantizedMoment.bytes(end) - QuantizedMoment.bytes(start);
    }
    long length = end - start;
    for (Run run : quantity.index() > 1 ? runs : List.<Run>of()) {
      if (groups.get(run.group).orthogonalized()) {
        length -= Math.max(0, Math.min(end, run.end) - Math.max(start, run.start));
      }
    }
    return length;
  }

  private boolean isQuantized(Quantity quantity) {
    return type(quantity) == DataType.UINT8;
  }

  /** The part of a quantity's buffer that holds a range of the shard; empty if it has none. */
  public Buffer covering(Quantity quantity, Buffer all, long first, long count) {
    return covering(quantity, all, shardStart, shardStart + first, shardStart + first + count);
  }

  /** The same for a buffer that starts at element {@code origin} of the segment. */
  private Buffer covering(Quantity quantity, Buffer buffer, long origin, long start, long end) {
    long last = isQuantized(quantity) ? Sizes.roundUp(end, QuantizedMoment.BLOCK) : end;
    return buffer.slice(between(quantity, origin, start), between(quantity, start, last));
  }

  /** The op that copies a range of one parameter out of what {@link #covering} gave. */
  public Op reading(Quantity quantity, long first, Buffer kept, Buffer to) {
    if (kept.elements() == 0) {
      return new Clear(to);
    }
    return isQuantized(quantity) ? recode(quantity, first, kept, to, false) : move(kept, to);
  }

  /** The reverse of {@link #reading}, which rounds to nearest. */
  public Op writing(Quantity quantity, long first, Buffer from, Buffer kept) {
    return isQuantized(quantity) ? recode(quantity, first, kept, from, true) : move(from, kept);
  }

  private static Op recode(
      Quantity quantity, long first, Buffer kept, Buffer values, boolean encodes) {
    QuantizedMoment moment = new QuantizedMoment(kept, quantity.equals(Quantity.moment(0)));
    return new QuantizedMoment.Recode(
        moment, (int) (first % QuantizedMoment.BLOCK), values, encodes);
  }

  private static Op move(Buffer from, Buffer to) {
    return from.type() == to.type() ? new Copy(from, to) : new Convert(from, to, false);
  }

  /**
   * The updates of the elements of the shard from {@code first} on, whose state is {@code tile}.
   */
  public List<Update> updates(UpdateInputs inputs, long first, Update.State tile) {
    long origin = shardStart + first;
    List<Update> updates = new ArrayList<>();
    for (Run run : runs) {
      long start = Math.max(run.start, origin);
      long end = Math.min(run.end, origin + tile.masters().elements());
      if (start < end) {
        List<Buffer> used =
            IntStream.range(0, inputs.groups().rule(run.group).moments())
                .mapToObj(
                    i -> covering(Quantity.moment(i), tile.moments().get(i), origin, start, end))
                .toList();
        Update.State state =
            new Update.State(
                tile.gradients().slice(start - origin, end - start),
                tile.masters().slice(start - origin, end - start),
                used,
                tile.weights().slice(start - origin, end - start),
                tile.split());
        updates.add(
            inputs.update(
                run.group,
                state,
                types.isRounded() ? inputs.rounding(run.key, start - run.start) : null));
      }
    }
    return updates;
  }
}
