package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * Top-K: every replica sends a fixed count of each matrix's entries. Replicas choose different
 * ones, so their messages are gathered and then summed, and the traffic grows with their number.
 * What goes exactly is all-reduced in the same group call.
 */
final class TopK implements Compressor {
  /** What all buckets share, since they take turns. */
  private record SharedBuffers(Buffer receiveBuffer, Sparsify.SelectionScratch scratch) {
    static SharedBuffers reserve(
        List<BucketShards> buckets,
        double density,
        DataType wire,
        int replicas,
        CompressorMemory memory) {
      List<SparseLayout> layouts =
          buckets.stream()
              .flatMap(bucket -> bucket.splits().stream())
              .map(split -> SparseLayout.of(split, density, wire))
              .toList();
      return new SharedBuffers(
          memory.onWire(
              DataType.UINT8,
              replicas * CompressorMemory.most(layouts, SparseLayout::messageBytes)),
          Sparsify.SelectionScratch.reserve(layouts, memory));
    }
  }

  private final String name;
  private final Communicator replicas;
  private final SharedBuffers shared;
  private final SparseLayout layout;
  private final Buffer table;
  private final Buffer residual;
  private final Buffer message;
  private final Buffer packed;
  private final ExactRuns exact;

  private TopK(
      BucketShards bucket,
      double density,
      DataType wire,
      Communicator replicas,
      SharedBuffers shared,
      CompressorMemory memory) {
    this.name = bucket.name();
    this.replicas = replicas;
    this.shared = shared;
    layout = SparseLayout.of(bucket.mine(), density, wire);
    table = memory.table(layout.matrices().stream().map(SparseLayout.Tiled::fields));
    residual = memory.onDevice(Category.GRADIENTS, DataType.FP32, bucket.shardElements());
    message =
        memory.onWire(
            DataType.UINT8,
            bucket.most(split -> SparseLayout.of(split, density, wire).messageBytes()));
    packed = memory.onWire(wire, bucket.most(ShardSplit::exactElements));
    exact = new ExactRuns(bucket.mine(), packed.slice(0, bucket.mine().exactElements()), memory);
  }

  /** Reserves the memory. Each bucket travels alone, and is summed before the next arrives. */
  static List<CompressorGroup> groups(
      List<BucketShards> buckets,
      double density,
      DataType wire,
      Communicator replicas,
      CompressorMemory memory) {
    SharedBuffers shared = SharedBuffers.reserve(buckets, density, wire, replicas.size(), memory);
    List<CompressorGroup> groups = new ArrayList<>();
    for (BucketShards bucket : buckets) {
      TopK member = new TopK(bucket, density, wire, replicas, shared, memory);
      groups.add(new CompressorGroup(Map.of(bucket.index(), member), List.of(member.collective())));
    }
    return groups;
  }

  @Override
  public List<Op> compress(Buffer shard, ErrorFeedback feedback) {
    List<Op> ops = new ArrayList<>(exact.pack(shard));
    ops.add(new Sparsify(layout, table, shard, feedback, residual, message, shared.scratch));
    return ops;
  }

  private Collective collective() {
    Transfer entries = Transfer.allGather(message, receiveBuffer());
    return new Collective(
        replicas,
        "top entries of " + name,
        packed.elements() == 0 ? List.of(entries) : List.of(entries, Transfer.allReduce(packed)));
  }

  @Override
  public List<Op> decompress(Buffer shard, ErrorFeedback feedback) {
    List<Op> ops = new ArrayList<>();
    ops.add(new Densify(layout, table, receiveBuffer(), replicas.size(), shard));
    ops.addAll(exact.unpack(shard));
    return ops;
  }

  private Buffer receiveBuffer() {
    return shared.receiveBuffer.slice(0, replicas.size() * message.bytes());
  }

  /** What this rank sent returns to its shard, and the rest is still in the residual. */
  @Override
  public List<Op> reopen(Buffer shard) {
    List<Op> ops = new ArrayList<>(replicas.rank() == 0 ? exact.unpack(shard) : List.of());
    ops.add(new Densify(layout, table, message, 1, shard));
    return ops;
  }

  @Override
  public Map<String, Buffer> state() {
    return Map.of("residual of " + name + " under Top-K", residual);
  }
}
