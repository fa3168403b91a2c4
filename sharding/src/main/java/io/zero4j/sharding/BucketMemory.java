package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.exchange.GradientSums;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.store.Store;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.ToLongFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The buffers of one bucket on this rank, which never move. The stages differ only in which of them
 * are slots shared with other buckets, and which are parts of each other.
 *
 * @param weights for each segment, the trainable one first
 * @param slot the number of the slot that the whole weights share, or {@link #OWN}
 */
record BucketMemory(Bucket bucket, List<Weights> weights, int slot, Optional<Gradients> gradients) {
  static final int OWN = -1;

  /** One is written while the other is reduced. */
  static final int GRADIENT_SLOTS = 2;

  /** Two let neighbouring units be leased together. */
  private static final int FEWEST_WEIGHT_SLOTS = 2;

  record Weights(Segment segment, Buffer whole, Store.Shard shard) {}

  /**
   * The way of a gradient: backward writes the micro-gradient, which is added to the total or,
   * where there is none, reduced into the shard.
   *
   * @param total this rank's sum over micro-batches; it is the micro-gradient itself if their types
   *     agree
   * @param sharesMicroGradient whether the micro-gradient is a slot that other buckets use too
   */
  record Gradients(
      Segment segment,
      Buffer microGradient,
      boolean sharesMicroGradient,
      @Nullable Buffer total,
      Store.TrainedShard shard) {}

  /**
   * Reserves the memory of all buckets, with slots enough to gather {@code depth} of them ahead.
   */
  static List<BucketMemory> reserve(Wiring wiring, Store store, Exchange exchange, int depth) {
    List<Bucket> buckets = wiring.layout().buckets();
    boolean handsOver =
        wiring.shardsGradients() || (wiring.settings().stage() >= 2 && store.movesGradients());
    boolean microGradients =
        handsOver
            || wiring.precision().accumulation() != wiring.precision().compute()
            || GradientSums.areStochastic(wiring.settings());
    Slots weightSlots =
        new Slots(
            wiring,
            buckets.stream().filter(Bucket::isPooled).toList(),
            Math.max(FEWEST_WEIGHT_SLOTS, depth + 1),
            Bucket::elements);
    List<Bucket> drafting =
        buckets.stream()
            .filter(
                bucket ->
                    microGradients && bucket.trainable().isPresent() && !bucket.spansBackward())
            .toList();
    Slots microGradientSlots =
        new Slots(
            wiring,
            drafting,
            GRADIENT_SLOTS,
            bucket -> bucket.trainable().orElseThrow().elements());
    List<BucketMemory> all = new ArrayList<>();
    for (Bucket bucket : buckets) {
      Buffer room =
          weightSlots.of(bucket).orElseGet(() -> reserveResident(wiring, exchange, bucket));
      List<Weights> weights = new ArrayList<>();
      Optional<Gradients> gradients =
          bucket
              .trainable()
              .map(
                  segment -> {
                    Buffer whole = room.slice(0, segment.elements());
                    Buffer total =
                        handsOver
                            ? null
                            : wiring.reserveOnWire(
                                Category.GRADIENTS,
                                wiring.precision().accumulation(),
                                segment.elements());
                    Optional<Buffer> slot = microGradientSlots.of(bucket);
                    Buffer microGradient =
                        total != null && !microGradients
                            ? total
                            : slot.orElseGet(
                                () ->
                                    wiring.reserveOnWire(
                                        Category.BUFFERS, whole.type(), segment.elements()));
                    Store.TrainedShard shard =
                        store.trainable(
                            segment,
                            home(wiring, exchange, bucket, segment, whole),
                            total == null ? null : segment.shard(total, wiring.shardIndex()));
                    weights.add(new Weights(segment, whole, shard));
                    return new Gradients(segment, microGradient, slot.isPresent(), total, shard);
                  });
      bucket
          .frozen()
          .ifPresent(
              segment -> {
                Buffer whole = room.slice(room.elements() - segment.elements(), segment.elements());
                weights.add(
                    new Weights(
                        segment,
                        whole,
                        store.frozen(segment, home(wiring, exchange, bucket, segment, whole))));
              });
      all.add(
          new BucketMemory(bucket, List.copyOf(weights), weightSlots.number(bucket), gradients));
    }
    return all;
  }

  private static Buffer reserveResident(Wiring wiring, Exchange exchange, Bucket bucket) {
    Buffer room =
        wiring.reserveOnWire(Category.PARAMETERS, wiring.precision().compute(), bucket.elements());
    if (bucket.residence() == Bucket.Residence.KEPT) {
      long homeElements =
          bucket.segments().stream()
              .filter(segment -> exchange.gather().gathersExactly(bucket, segment))
              .mapToLong(Segment::shardElements)
              .sum();
      long othersBytes = room.bytes() - homeElements * room.type().bytes();
      wiring
          .arena()
          .recount(wiring.wirePlacement(), Category.PARAMETERS, Category.BUFFERS, othersBytes);
    }
    return room;
  }

  private static @Nullable Buffer home(
      Wiring wiring, Exchange exchange, Bucket bucket, Segment segment, Buffer whole) {
    return bucket.isPooled() || !exchange.gather().gathersExactly(bucket, segment)
        ? null
        : segment.shard(whole, wiring.shardIndex());
  }

  /** Buffers that buckets take round-robin. Each is as large as the largest that it gets. */
  private static final class Slots {
    private final Map<Integer, Integer> numbers = new HashMap<>();
    private final Map<Integer, Buffer> rooms = new HashMap<>();

    Slots(Wiring wiring, List<Bucket> buckets, int count, ToLongFunction<Bucket> elements) {
      for (int number = 0; number < Math.min(count, buckets.size()); number++) {
        List<Bucket> sharers =
            IntStream.iterate(number, i -> i < buckets.size(), i -> i + count)
                .mapToObj(buckets::get)
                .toList();
        Buffer slot =
            wiring.reserveOnWire(
                Category.BUFFERS,
                wiring.precision().compute(),
                sharers.stream().mapToLong(elements).max().orElseThrow());
        for (Bucket bucket : sharers) {
          numbers.put(bucket.index(), number);
          rooms.put(bucket.index(), slot.slice(0, elements.applyAsLong(bucket)));
        }
      }
    }

    Optional<Buffer> of(Bucket bucket) {
      return Optional.ofNullable(rooms.get(bucket.index()));
    }

    int number(Bucket bucket) {
      return numbers.getOrDefault(bucket.index(), OWN);
    }
  }
}
