package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.GroupRule;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.seam.Wiring;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * The partial sums of squares of this rank's gradient shards. A shard is summed whole, or group by
 * group where a {@link GroupRule} may ask for its own.
 */
final class Norms {
  /** Elements of a shard, and where their partial sums are among all. */
  private record Stretch(Segment.Range range, long firstPartial) {
    long partials() {
      return SumSquares.partialsFor(range.count());
    }
  }

  /** The partial sums of one group, which lie together. */
  record Span(long first, long count) {}

  private final Wiring wiring;
  private final Map<Integer, List<Stretch>> ofBucket = new LinkedHashMap<>();
  private final Buffer counted;
  private final Buffer partials;
  private final Map<ParameterGroup, Span> ofGroup = new HashMap<>();

  Norms(Wiring wiring) {
    this.wiring = wiring;
    long countedPartials = place(true, 0);
    long all = place(false, countedPartials);
    partials = wiring.arena().reserve(Category.BUFFERS, DataType.FP64, all);
    counted = partials.slice(0, countedPartials);
  }

  private long place(boolean inNorm, long firstPartial) {
    Map<ParameterGroup, List<Map.Entry<Bucket, Segment.Range>>> byGroup = new LinkedHashMap<>();
    for (Bucket bucket : wiring.layout().buckets()) {
      ofBucket.putIfAbsent(bucket.index(), new ArrayList<>());
      for (Segment.Range range : bucket.trainable().map(this::ranges).orElse(List.of())) {
        if (range.group().rule().map(GroupRule::countsInNorm).orElse(true) == inNorm) {
          byGroup
              .computeIfAbsent(range.group(), _ -> new ArrayList<>())
              .add(Map.entry(bucket, range));
        }
      }
    }
    long at = firstPartial;
    for (var group : byGroup.entrySet()) {
      long first = at;
      for (Map.Entry<Bucket, Segment.Range> each : group.getValue()) {
        Stretch stretch = new Stretch(each.getValue(), at);
        Objects.requireNonNull(ofBucket.get(each.getKey().index())).add(stretch);
        at += stretch.partials();
      }
      ofGroup.put(group.getKey(), new Span(first, at - first));
    }
    return at;
  }

  private List<Segment.Range> ranges(Segment segment) {
    boolean apart =
        segment.entries().stream()
            .anyMatch(entry -> entry.parameter().group().flatMap(ParameterGroup::rule).isPresent());
    return apart
        ? segment.ranges(wiring.shardIndex())
        : List.of(new Segment.Range(ParameterGroup.DEFAULT, 0, segment.shardElements()));
  }

  /** The partial sums that make up the global norm. */
  Buffer counted() {
    return counted;
  }

  void measure(Bucket bucket, Buffer gradients) {
    for (Stretch stretch : Objects.requireNonNull(ofBucket.get(bucket.index()))) {
      wiring
          .lanes()
          .issue(
              Lane.REDUCE,
              new SumSquares(
                  gradients.slice(stretch.range.first(), stretch.range.count()),
                  partials.slice(stretch.firstPartial, stretch.partials())));
    }
  }

  /** Those of {@link #counted}, and then the rest. */
  Buffer partials() {
    return partials;
  }

  /** Where those of a group with a rule of its own are; none if this rank holds nothing of it. */
  Span span(ParameterGroup group) {
    return ofGroup.getOrDefault(group, new Span(0, 0));
  }
}
