package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * PowerSGD (Vogels, Karimireddy and Jaggi, 2019): one power iteration a step, from the last step's
 * Q. All that it computes is linear in the ranks' gradients, so two all-reduces serve a bucket: of
 * P with whatever goes exactly, and of Q. Both are in fp32.
 */
final class PowerSgd implements Compressor {
  /** The scratch of the kernels. One is enough, since buckets take turns. */
  record KernelScratch(Buffer partials, Buffer gram) {
    static KernelScratch reserve(List<BucketShards> buckets, int rank, CompressorMemory memory) {
      List<FactorLayout> layouts =
          buckets.stream()
              .flatMap(bucket -> bucket.splits().stream())
              .map(split -> FactorLayout.of(split, rank))
              .toList();
      return new KernelScratch(
          memory.onDevice(
              Category.BUFFERS,
              DataType.FP32,
              CompressorMemory.most(layouts, layout -> layout.end().partials())),
          memory.onDevice(
              Category.BUFFERS,
              DataType.FP64,
              CompressorMemory.most(layouts, Orthogonalize::scratchElements)));
    }
  }

  private final String name;
  private final Communicator replicas;
  private final KernelScratch scratch;
  private final Buffer firstMessage;
  private final Factors factors;
  private final ExactRuns exact;

  PowerSgd(
      BucketShards bucket,
      int rank,
      Communicator replicas,
      KernelScratch scratch,
      CompressorMemory memory) {
    this.name = bucket.name();
    this.replicas = replicas;
    this.scratch = scratch;
    FactorLayout layout = FactorLayout.of(bucket.mine(), rank);
    long qElements = qElements(bucket, rank);
    firstMessage = memory.onWire(DataType.FP32, firstElements(bucket, rank));
    factors =
        new Factors(
            layout,
            memory.table(layout.matrices().stream().map(FactorLayout.Factored::fields)),
            bucket.type(),
            memory.onDevice(Category.GRADIENTS, DataType.FP32, bucket.shardElements()),
            memory.onDevice(Category.BUFFERS, DataType.FP32, qElements),
            firstMessage.slice(0, layout.end().p()),
            memory.onDevice(Category.BUFFERS, DataType.FP32, qElements),
            memory.onWire(DataType.FP32, qElements));
    exact =
        new ExactRuns(
            bucket.mine(),
            firstMessage.slice(layout.end().p(), bucket.mine().exactElements()),
            memory);
  }

  /** Whether a matrix's factors are smaller than it is on the wire. */
  static boolean gains(MatrixRows matrix, int rank, DataType wire) {
    return (matrix.rows() + matrix.columns()) * rank * Float.BYTES
        < matrix.elements() * wire.bytes();
  }

  /** What a bucket's two all-reduces sum. */
  static long messageBytes(BucketShards bucket, int rank) {
    return Float.BYTES * (firstElements(bucket, rank) + qElements(bucket, rank));
  }

  private static long firstElements(BucketShards bucket, int rank) {
    return bucket.most(split -> FactorLayout.of(split, rank).end().p() + split.exactElements());
  }

  private static long qElements(BucketShards bucket, int rank) {
    return bucket.most(split -> FactorLayout.of(split, rank).end().q());
  }

  @Override
  public List<Op> allReduce(Buffer shard, ErrorFeedback feedback) {
    List<Op> ops = new ArrayList<>(exact.pack(shard));
    if (!feedback.reopened()) {
      ops.add(new WarmStart(factors));
    }
    ops.add(new ProjectRows(factors, shard, feedback));
    ops.add(new Collective(replicas, "sum of P of " + name, transfers().getFirst()));
    ops.add(new Orthogonalize(factors, scratch.gram));
    ops.add(new ProjectColumns(factors, scratch.partials));
    ops.add(new Collective(replicas, "sum of Q of " + name, transfers().getLast()));
    ops.add(new MultiplyFactors(factors, feedback, shard));
    ops.addAll(exact.unpack(shard));
    return ops;
  }

  @Override
  public List<Transfer> transfers() {
    return List.of(Transfer.allReduce(firstMessage), Transfer.allReduce(factors.q()));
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
