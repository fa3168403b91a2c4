package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.GroupRule;
import io.zero4j.sharding.schedule.Lane;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * The partial sums of squares of this rank's gradient shards. A shard is summed whole, or group by
 * group where a {@link GroupRule} needs its own norm or must stay out of one that clips.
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

  private final List<Wiring> wirings;
  private final IdentityHashMap<Bucket, List<Stretch>> ofBucket = new IdentityHashMap<>();
  private final Buffer counted;
  private final Buffer partials;
  private final Map<ParameterGroup, Span> ofGroup = new HashMap<>();

  Norms(List<Wiring> wirings) {
    this.wirings = wirings;
    long countedPartials = place(true, 0);
    long all = place(false, countedPartials);
    partials = wirings.getFirst().arena().reserve(Category.BUFFERS, DataType.FP64, all);
    counted = partials.slice(0, countedPartials);
  }

  private long place(boolean inNorm, long firstPartial) {
    Map<ParameterGroup, List<Map.Entry<Bucket, Segment.Range>>> byGroup = new LinkedHashMap<>();
    for (Wiring wiring : wirings) {
      for (Bucket bucket : wiring.layout().buckets()) {
        ofBucket.putIfAbsent(bucket, new ArrayList<>());
        for (Segment.Range range :
            bucket.trainable().map(segment -> ranges(wiring, segment)).orElse(List.of())) {
          if (range.group().rule().map(GroupRule::countsInNorm).orElse(true) == inNorm) {
            byGroup
                .computeIfAbsent(range.group(), _ -> new ArrayList<>())
                .add(Map.entry(bucket, range));
          }
        }
      }
    }
    long at = firstPartial;
    for (var group : byGroup.entrySet()) {
      long first = at;
      for (Map.Entry<Bucket, Segment.Range> each : group.getValue()) {
        Stretch stretch = new Stretch(each.getValue(), at);
        Objects.requireNonNull(ofBucket.get(each.getKey())).add(stretch);
        at += stretch.partials();
      }
      ofGroup.put(group.getKey(), new Span(first, at - first));
    }
    return at;
  }

  private static List<Segment.Range> ranges(Wiring wiring, Segment segment) {
    boolean clips = wiring.settings().clipNorm() > 0;
    boolean apart =
        segment.entries().stream()
            .flatMap(entry -> entry.parameter().group().flatMap(ParameterGroup::rule).stream())
            .anyMatch(rule -> rule.scaling().needsNorm() || (clips && !rule.countsInNorm()));
    return apart
        ? segment.ranges(wiring.shardIndex())
        : List.of(new Segment.Range(ParameterGroup.DEFAULT, 0, segment.shardElements()));
  }

  /** The partial sums that make up the global norm. */
  Buffer counted() {
    return counted;
  }

  /** How many ranks report each gradient: the fewest replicas that any parameter has. */
  int replicas() {
    return wirings.stream().mapToInt(each -> each.reduce().replica().size()).min().orElseThrow();
  }

  void measure(Wiring wiring, Bucket bucket, Buffer gradients) {
    if (wiring.reduce().replica().rank() >= replicas()) {
      return;
    }
    for (Stretch stretch : Objects.requireNonNull(ofBucket.get(bucket))) {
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
