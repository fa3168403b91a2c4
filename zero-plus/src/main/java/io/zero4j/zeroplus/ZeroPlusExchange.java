package io.zero4j.zeroplus;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.exchange.PlainExchange;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.seam.Wiring;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The exchange of ZeRO++. Whatever its settings leave alone is done as by the plain one. */
public final class ZeroPlusExchange implements Exchange {
  private final Wiring wiring;
  private final ZeroPlusSettings settings;
  private final Exchange plain;
  private final WeightGather weights;
  private final @Nullable QuantizedReduction quantized;
  private final long exactFromStep;

  /** The quantized reduction, for as long as it is in use. */
  private @Nullable QuantizedReduction active;

  /** Makes the communicators and reserves the memory. All ranks call this together. */
  public ZeroPlusExchange(Wiring wiring, ZeroPlusSettings settings) {
    this.wiring = wiring;
    this.settings = settings;
    plain = new PlainExchange(wiring);
    weights = new WeightGather(wiring, settings);
    quantized =
        settings
            .gradients()
            .map(gradients -> new QuantizedReduction(wiring, settings, gradients))
            .orElse(null);
    exactFromStep =
        settings
            .gradients()
            .map(gradients -> gradients.exactFromStep().orElse(Long.MAX_VALUE))
            .orElse(1L);
  }

  @Override
  public void gather(Bucket bucket, List<Weights> segments, long version) {
    weights.gather(bucket, segments, version);
  }

  @Override
  public boolean gathersExactly(Bucket bucket, Segment segment) {
    return !weights.travelsAsCodes(bucket, segment);
  }

  @Override
  public void frozenWritten(Bucket bucket, Weights frozen) {
    weights.frozenWritten(bucket, frozen);
  }

  @Override
  public int beginStep(long step) {
    active = step < exactFromStep ? quantized : null;
    return active == null ? 0 : 1;
  }

  @Override
  public void reduce(Bucket bucket, Buffer whole, Buffer shard, boolean add) {
    if (active == null) {
      plain.reduce(bucket, whole, shard, add);
    } else {
      active.reduce(bucket, whole, shard, add);
    }
  }

  @Override
  public Lane firstReduceLane() {
    return active == null ? plain.firstReduceLane() : active.firstLane();
  }

  @Override
  public void combine(Bucket bucket, Buffer shard) {
    plain.combine(bucket, shard);
  }

  @Override
  public void endStep(Buffer verdict, Buffer lossFactor) {
    if (active != null) {
      active.endStep(verdict, lossFactor);
    }
  }

  @Override
  public Map<String, Buffer> state() {
    return quantized == null ? Map.of() : quantized.state();
  }

  @Override
  public List<String> notes() {
    List<String> notes = new ArrayList<>();
    ZeroPlusSettings.Weights asked = settings.weights();
    List<Bucket> buckets = wiring.layout().buckets();
    if (asked.quantized()) {
      notes.add("Weights are gathered as int8, in blocks of " + settings.blockElements());
    }
    if (asked.frozenQuantized()) {
      notes.add(
          share(
              "Frozen weights are kept as int8",
              buckets.stream().filter(bucket -> bucket.frozen().isPresent()).toList()));
    }
    if (asked.secondaryGroup() > 1) {
      notes.add(
          share("Groups of " + asked.secondaryGroup() + " ranks keep secondary shards", buckets));
    }
    if (asked.hierarchical()) {
      notes.add(weights.describeHierarchy());
    }
    if (quantized != null) {
      notes.add(
          quantized.describe()
              + (exactFromStep == Long.MAX_VALUE
                  ? ""
                  : ", and exactly from step " + exactFromStep));
    }
    return notes;
  }

  @Override
  public List<String> warnings() {
    List<String> warnings = new ArrayList<>();
    ZeroPlusSettings.Weights asked = settings.weights();
    List<Bucket> buckets = wiring.layout().buckets();
    List<Bucket> frozen = buckets.stream().filter(bucket -> bucket.frozen().isPresent()).toList();
    String cure =
        "gathered; lower stage3_max_reuse_distance and stage3_param_persistence_threshold";
    if (asked.frozenQuantized() && frozen.stream().noneMatch(Bucket::isPooled)) {
      warnings.add(
          "zero_quantized_nontrainable_weights has nothing to do: "
              + (frozen.isEmpty() ? "no parameter is frozen" : "all frozen weights stay " + cure));
    }
    if (asked.secondaryGroup() > 1 && buckets.stream().noneMatch(Bucket::isPooled)) {
      warnings.add("zero_hpz_partition_size has nothing to do: all weights stay " + cure);
    }
    if (asked.hierarchical() && !weights.isHierarchical()) {
      warnings.add(
          "mics_hierarchical_params_gather has nothing to do: a shard group lies in one node, or has one rank in each");
    }
    if (quantized != null && exactFromStep == 1) {
      warnings.add(
          "zero_quantized_gradients has nothing to do: zeropp_exact_gradients_from_step is 1");
    }
    return warnings;
  }

  /** Says for how many buckets something is done that only pooled ones need. */
  private static String share(String what, List<Bucket> candidates) {
    long pooled = candidates.stream().filter(Bucket::isPooled).count();
    return what
        + " for "
        + pooled
        + " of "
        + candidates.size()
        + " buckets"
        + (pooled == candidates.size()
            ? ""
            : "; the others stay gathered, as stage3_max_reuse_distance and stage3_param_persistence_threshold or a second use allow");
  }
}
