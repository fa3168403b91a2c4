package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Reduction;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.schedule.Lane;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Compresses the all-reduce between replicas, and leaves the reduce-scatter within a shard group to
 * another reduction. That one also sums the early steps, and the buckets with nothing to compress.
 */
public final class CompressedReduction implements Reduction {
  private final Wiring wiring;
  private final GradientCompression settings;
  private final Reduction inner;
  private final Communicator replicas;
  private final CompressorMemory memory;

  /** Those that are compressed, in the order of their reduction. */
  private final List<BucketShards> buckets;

  private final List<CompressorGroup> groups;
  private final Map<Integer, CompressorGroup> groupOfBucket = new HashMap<>();
  private final Set<Integer> reopened = new HashSet<>();

  /** Buckets that have been compressed and wait for the rest of their group, by their number. */
  private final Map<Integer, LateSum> waiting = new HashMap<>();

  private final List<LateSum> arrived = new ArrayList<>();

  /** The last step's gradient factor if it was compressed, and else 0. */
  private final Buffer lastGradientFactor;

  private boolean compressing;

  /** Reserves the memory. */
  public CompressedReduction(Wiring wiring, GradientCompression settings, Reduction inner) {
    this.wiring = wiring;
    this.settings = settings;
    this.inner = inner;
    replicas = wiring.reduce().replica();
    memory = new CompressorMemory(wiring.arena()::reserve);
    lastGradientFactor = memory.onDevice(Category.BUFFERS, DataType.FP32, 1);
    DataType wire = wiring.precision().wire();
    switch (settings.method()) {
      case GradientCompression.LowRank(int rank) -> {
        buckets =
            split(matrix -> PowerSgd.gains(matrix, rank, wire))
                .filter(bucket -> PowerSgd.messageBytes(bucket, rank) < exactBytes(bucket))
                .toList();
        groups = PowerSgd.groups(buckets, rank, replicas, memory);
      }
      case GradientCompression.Sparse(double density) -> {
        buckets = split(_ -> true).toList();
        groups = TopK.groups(buckets, density, wire, replicas, memory);
      }
    }
    for (CompressorGroup group : groups) {
      group.members().keySet().forEach(index -> groupOfBucket.put(index, group));
    }
  }

  /** The buckets that have a matrix to compress in any shard. */
  private Stream<BucketShards> split(Predicate<MatrixRows> compresses) {
    return Reduction.order(wiring.layout()).stream()
        .map(
            bucket -> {
              Segment segment = bucket.trainable().orElseThrow();
              return new BucketShards(
                  bucket.index(),
                  bucket.name(),
                  ShardSplit.ofAll(segment, compresses),
                  wiring.shardIndex(),
                  segment.shardElements(),
                  wiring.precision().accumulation());
            })
        .filter(shards -> shards.most(ShardSplit::compressedElements) > 0);
  }

  private long exactBytes(BucketShards bucket) {
    return bucket.shardElements() * wiring.precision().wire().bytes();
  }

  @Override
  public int beginStep(long step) {
    memory.uploadTables(this::issue);
    compressing = step >= settings.startStep();
    return 2 * inner.beginStep(step) + (compressing ? 1 : 0);
  }

  @Override
  public void reduceScatter(Bucket bucket, Buffer whole, Buffer shard, boolean add) {
    inner.reduceScatter(bucket, whole, shard, add);
  }

  @Override
  public Lane firstReduceLane() {
    return inner.firstReduceLane();
  }

  @Override
  public boolean allReduce(Bucket bucket, Buffer shard, Buffer lossFactor) {
    CompressorGroup group = groupOfBucket.get(bucket.index());
    if (!compressing || group == null) {
      return inner.allReduce(bucket, shard, lossFactor);
    }
    Compressor compressor = Objects.requireNonNull(group.members().get(bucket.index()));
    var feedback =
        new Compressor.ErrorFeedback(
            lossFactor, lastGradientFactor, reopened.remove(bucket.index()));
    compressor.compress(shard, feedback).forEach(this::issue);
    Consumer<Buffer> decompress =
        into -> compressor.decompress(into, feedback).forEach(this::issue);
    List<Integer> others =
        group.members().keySet().stream().filter(index -> index != bucket.index()).toList();
    if (!waiting.keySet().containsAll(others)) {
      waiting.put(bucket.index(), new LateSum(bucket, decompress));
      return false;
    }
    group.exchange().forEach(this::issue);
    decompress.accept(shard);
    others.forEach(index -> arrived.add(Objects.requireNonNull(waiting.remove(index))));
    return true;
  }

  @Override
  public List<LateSum> takeLateSums() {
    List<LateSum> taken = List.copyOf(arrived);
    arrived.clear();
    return taken;
  }

  @Override
  public void reopen(Bucket bucket, Buffer shard) {
    CompressorGroup group = groupOfBucket.get(bucket.index());
    if (!compressing || group == null) {
      inner.reopen(bucket, shard);
      return;
    }
    reopened.add(bucket.index());
    issue(new Clear(shard));
    Objects.requireNonNull(group.members().get(bucket.index())).reopen(shard).forEach(this::issue);
  }

  @Override
  public void endStep(Buffer gradientFactor, Buffer lossFactor) {
    inner.endStep(gradientFactor, lossFactor);
    issue(
        compressing ? new Copy(gradientFactor, lastGradientFactor) : new Clear(lastGradientFactor));
  }

  private void issue(Op op) {
    wiring.lanes().issue(Lane.REDUCE, op);
  }

  @Override
  public Map<String, Buffer> state() {
    Map<String, Buffer> state = new LinkedHashMap<>(inner.state());
    groups.forEach(
        group -> group.members().values().forEach(member -> state.putAll(member.state())));
    state.put("verdict on the residuals", lastGradientFactor);
    return state;
  }

  @Override
  public List<String> notes() {
    List<String> notes = new ArrayList<>(inner.notes());
    if (!buckets.isEmpty()) {
      long compressed =
          buckets.stream()
              .flatMap(bucket -> bucket.splits().stream())
              .mapToLong(ShardSplit::compressedElements)
              .sum();
      long all =
          wiring.layout().parameters().stream()
              .filter(each -> !each.isFrozen())
              .mapToLong(Parameter::elements)
              .sum();
      notes.add(
          String.format(
              Locale.ROOT,
              "From step %d, %.1f%% of the gradients cross between the %d replicas as %s, and the rest exactly",
              settings.startStep(),
              100.0 * compressed / all,
              replicas.size(),
              switch (settings.method()) {
                case GradientCompression.LowRank(int rank) -> "PowerSGD's factors of rank " + rank;
                case GradientCompression.Sparse(double density) ->
                    "Top-K's entries at a density of " + density;
              }));
    }
    return notes;
  }

  @Override
  public List<String> warnings() {
    List<String> warnings = new ArrayList<>(inner.warnings());
    long sent = groups.stream().mapToLong(CompressorGroup::sentBytes).sum();
    double exact =
        buckets.stream().mapToLong(this::exactBytes).sum()
            * Transfer.Kind.ALL_REDUCE.busFactor(replicas.size());
    if (buckets.isEmpty()) {
      warnings.add(
          "gradient_compression has nothing to do: "
              + (settings.method() instanceof GradientCompression.LowRank
                  ? "no trainable matrix is larger than its factors; lower gradient_compression.rank"
                  : "no trainable parameter is a matrix"));
    } else if (sent >= exact) {
      warnings.add(
          String.format(
              Locale.ROOT,
              "gradient_compression sends %.1f times as much as exact gradients would, since Top-K's traffic grows with the %d replicas: lower gradient_compression.density, or choose powersgd",
              sent / exact,
              replicas.size()));
    }
    return warnings;
  }
}
