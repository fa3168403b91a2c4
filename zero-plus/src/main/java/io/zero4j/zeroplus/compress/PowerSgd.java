package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * PowerSGD (Vogels, Karimireddy and Jaggi, 2019): one power iteration a step, from the last step's
 * Q. All that it computes is linear in the ranks' gradients, so two all-reduces serve many
 * matrices: of P with whatever goes exactly, and of Q. Both are in fp32.
 */
final class PowerSgd implements Compressor {
  /** A bucket's factors are so small that latency would rule, so buckets are grouped up to this. */
  private static final long GROUP_BYTES = 4 << 20;

  private final String name;
  private final Communicator replicas;
  private final Buffer firstMessage;
  private final Factors factors;
  private final ExactRuns exact;

  private PowerSgd(
      BucketShards bucket,
      int rank,
      Communicator replicas,
      Buffer firstMessage,
      Buffer q,
      CompressorMemory memory) {
    this.name = bucket.name();
    this.replicas = replicas;
    this.firstMessage = firstMessage;
    FactorLayout layout = FactorLayout.of(bucket.mine(), rank);
    factors =
        new Factors(
            layout,
            memory.table(layout.matrices().stream().map(FactorLayout.Factored::fields)),
            bucket.type(),
            memory.onDevice(Category.GRADIENTS, DataType.FP32, bucket.shardElements()),
            memory.onDevice(Category.BUFFERS, DataType.FP32, q.elements()),
            firstMessage.slice(0, layout.end().p()),
            memory.onDevice(Category.BUFFERS, DataType.FP32, q.elements()),
            q);
    exact =
        new ExactRuns(
            bucket.mine(),
            firstMessage.slice(layout.end().p(), bucket.mine().exactElements()),
            memory);
  }

  /**
   * Reserves the memory for buckets that are reduced in this order. A group ends at half of all
   * that is sent, if not sooner, so that backward has something to overlap.
   */
  static List<CompressorGroup> groups(
      List<BucketShards> buckets, int rank, Communicator replicas, CompressorMemory memory) {
    List<FactorLayout> layouts =
        buckets.stream()
            .flatMap(bucket -> bucket.splits().stream())
            .map(split -> FactorLayout.of(split, rank))
            .toList();
    // The kernels of all buckets take turns, so they share their scratch.
    Buffer partials =
        memory.onDevice(
            Category.BUFFERS,
            DataType.FP32,
            CompressorMemory.most(layouts, layout -> layout.end().partials()));
    Buffer gram =
        memory.onDevice(
            Category.BUFFERS,
            DataType.FP64,
            CompressorMemory.most(layouts, Orthogonalize::scratchElements));
    long enough =
        Math.min(
            GROUP_BYTES,
            buckets.stream().mapToLong(bucket -> messageBytes(bucket, rank)).sum() / 2);
    List<CompressorGroup> groups = new ArrayList<>();
    int first = 0;
    long bytes = 0;
    for (int end = 1; end <= buckets.size(); end++) {
      bytes += messageBytes(buckets.get(end - 1), rank);
      if (bytes >= enough || end == buckets.size()) {
        groups.add(group(buckets.subList(first, end), rank, replicas, partials, gram, memory));
        first = end;
        bytes = 0;
      }
    }
    return groups;
  }

  private static CompressorGroup group(
      List<BucketShards> buckets,
      int rank,
      Communicator replicas,
      Buffer partials,
      Buffer gram,
      CompressorMemory memory) {
    Buffer first =
        memory.onWire(
            DataType.FP32, buckets.stream().mapToLong(bucket -> firstElements(bucket, rank)).sum());
    Buffer second =
        memory.onWire(
            DataType.FP32, buckets.stream().mapToLong(bucket -> qElements(bucket, rank)).sum());
    String name =
        buckets.getFirst().name()
            + (buckets.size() > 1 ? " through " + buckets.getLast().name() : "");
    Map<Integer, Compressor> members = new LinkedHashMap<>();
    List<Op> exchange = new ArrayList<>();
    exchange.add(new Collective(replicas, "sum of P of " + name, Transfer.allReduce(first)));
    long firstAt = 0;
    long secondAt = 0;
    for (BucketShards bucket : buckets) {
      Buffer message = first.slice(firstAt, firstElements(bucket, rank));
      Buffer q = second.slice(secondAt, qElements(bucket, rank));
      PowerSgd member = new PowerSgd(bucket, rank, replicas, message, q, memory);
      members.put(bucket.index(), member);
      exchange.add(new Orthogonalize(member.factors, gram));
      exchange.add(new ProjectColumns(member.factors, partials));
      firstAt += message.elements();
      secondAt += q.elements();
    }
    exchange.add(new Collective(replicas, "sum of Q of " + name, Transfer.allReduce(second)));
    return new CompressorGroup(members, exchange);
  }

  /** Whether a matrix's factors are smaller than it is on the wire. */
  static boolean gains(MatrixRows matrix, int rank, DataType wire) {
    return (matrix.rows() + matrix.columns()) * rank * Float.BYTES
        < matrix.elements() * wire.bytes();
  }

  /** A bucket's share of the two all-reduces. */
  static long messageBytes(BucketShards bucket, int rank) {
    return Float.BYTES * (firstElements(bucket, rank) + qElements(bucket, rank));
  }

  private static long firstElements(BucketShards bucket, int rank) {
    return bucket.most(split -> FactorLayout.of(split, rank).end().p() + split.exactElements());
  }

  /** Whole packs, so that the next bucket's Q is aligned. */
  private static long qElements(BucketShards bucket, int rank) {
    return Sizes.roundUp(bucket.most(split -> FactorLayout.of(split, rank).end().q()), 4);
  }

  @Override
  public List<Op> compress(Buffer shard, ErrorFeedback feedback) {
    List<Op> ops = new ArrayList<>(exact.pack(shard));
    if (!feedback.reopened()) {
      ops.add(new WarmStart(factors));
    }
    ops.add(new ProjectRows(factors, shard, feedback));
    return ops;
  }

  @Override
  public List<Op> decompress(Buffer shard, ErrorFeedback feedback) {
    List<Op> ops = new ArrayList<>(exact.unpack(shard));
    ops.add(new MultiplyFactors(factors, feedback, shard));
    return ops;
  }

  /** The matrices are still in the input, from which nothing has been subtracted. */
  @Override
  public List<Op> reopen(Buffer shard) {
    return replicas.rank() == 0 ? exact.unpack(shard) : List.of();
  }

  @Override
  public Map<String, Buffer> state() {
    String of = " of " + name + " under PowerSGD of rank " + factors.rank();
    Map<String, Buffer> state = new LinkedHashMap<>();
    state.put("input" + of, factors.input());
    state.put("P" + of, firstMessage);
    state.put("own Q" + of, factors.own());
    state.put("Q" + of, factors.q());
    return state;
  }
}
