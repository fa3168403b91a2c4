package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.GroupRule;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.seam.Wiring;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Arrays;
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

  private final Wiring wiring;
  private final Map<Integer, List<Stretch>> ofBucket = new LinkedHashMap<>();
  private final Buffer counted;
  private final Buffer partials;
  private final Buffer onHost;

  Norms(Wiring wiring) {
    this.wiring = wiring;
    long countedPartials = place(true, 0);
    long all = place(false, countedPartials);
    partials = wiring.arena().reserve(Category.BUFFERS, DataType.FP64, all);
    counted = partials.slice(0, countedPartials);
    boolean asked = wiring.layout().groups().stream().anyMatch(group -> group.rule().isPresent());
    onHost =
        wiring.arena().reserve(Placement.STAGING, Category.BUFFERS, DataType.FP64, asked ? all : 0);
  }

  private long place(boolean inNorm, long firstPartial) {
    long at = firstPartial;
    for (Bucket bucket : wiring.layout().buckets()) {
      List<Stretch> stretches = ofBucket.computeIfAbsent(bucket.index(), _ -> new ArrayList<>());
      for (Segment.Range range : bucket.trainable().map(this::ranges).orElse(List.of())) {
        if (range.group().rule().map(GroupRule::countsInNorm).orElse(true) == inNorm) {
          stretches.add(new Stretch(range, at));
          at += stretches.getLast().partials();
        }
      }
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

  /** Waits for this rank's share of each rule's sum; the shares of all ranks add up to it. */
  Map<GroupRule, Double> sharesByRule() {
    wiring.lanes().issue(Lane.REDUCE, new Copy(partials, onHost));
    wiring.lanes().awaitOnHost(onHost);
    int replicas = wiring.reduce().replica().size();
    Map<GroupRule, Double> shares = new HashMap<>();
    for (List<Stretch> stretches : ofBucket.values()) {
      for (Stretch stretch : stretches) {
        double[] sums =
            onHost
                .slice(stretch.firstPartial, stretch.partials())
                .segment()
                .toArray(ValueLayout.JAVA_DOUBLE);
        stretch
            .range
            .group()
            .rule()
            .ifPresent(
                rule -> shares.merge(rule, Arrays.stream(sums).sum() / replicas, Double::sum));
      }
    }
    return shares;
  }
}
