package io.zero4j.zeroplus.compress;

import static io.zero4j.zeroplus.compress.ScriptedGradients.tensor;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.runtime.testing.Bench;
import io.zero4j.runtime.testing.KernelOracle;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.layout.Segment;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The kernels against their Java bodies, over steps that make, use, reopen and drop a residual. */
@Tag("gpu")
class CompressionKernelsTest {
  /** Rows of whole packs, with more bands than a block has warps. */
  private static final List<Parameter> WIDE =
      List.of(
          tensor("tall", 2100, 36),
          tensor("bias", 2500),
          tensor("wide", 67, 516),
          tensor("square", 128, 128));

  private static final List<Parameter> RAGGED =
      List.of(tensor("bias", 3), tensor("odd", 131, 259), tensor("narrow", 300, 21));

  /** More tiles than a block has threads. */
  private static final List<Parameter> MANY_TILES = List.of(tensor("thin", 17_000, 4));

  private static final Communicator TWO = new SilentCommunicator(Group.world(0, 2));

  @Test
  void powerSgd() {
    KernelOracle.checkAll(2e-4, bench -> powerSgd(bench, WIDE, DataType.FP32, 4));
    KernelOracle.checkAll(2e-3, bench -> powerSgd(bench, WIDE, DataType.BF16, 1));
    KernelOracle.checkAll(2e-3, bench -> powerSgd(bench, RAGGED, DataType.FP16, 18));
  }

  @Test
  void topKGivesTheSameBits() {
    KernelOracle.checkAll(0, bench -> topK(bench, WIDE, DataType.BF16, DataType.BF16, 0.02));
    KernelOracle.checkAll(0, bench -> topK(bench, MANY_TILES, DataType.BF16, DataType.BF16, 0.001));
    KernelOracle.checkAll(0, bench -> topK(bench, RAGGED, DataType.FP32, DataType.FP16, 0.1));
    KernelOracle.checkAll(0, bench -> topK(bench, RAGGED, DataType.FP32, DataType.FP16, 1));
  }

  private static List<Op> powerSgd(
      Bench bench, List<Parameter> parameters, DataType type, int rank) {
    BucketShards bucket = bucket(parameters, type);
    CompressorMemory memory = memory(bench);
    return steps(
        bench, bucket, memory, PowerSgd.groups(List.of(bucket), rank, TWO, memory).getFirst());
  }

  private static List<Op> topK(
      Bench bench, List<Parameter> parameters, DataType type, DataType wire, double density) {
    BucketShards bucket = bucket(parameters, type);
    CompressorMemory memory = memory(bench);
    return steps(
        bench, bucket, memory, TopK.groups(List.of(bucket), density, wire, TWO, memory).getFirst());
  }

  private static CompressorMemory memory(Bench bench) {
    return new CompressorMemory(
        (placement, _, type, elements) ->
            bench.allocate(
                placement == Placement.STAGING ? placement : Placement.DEVICE, type, elements));
  }

  private static BucketShards bucket(List<Parameter> parameters, DataType type) {
    List<Segment.Entry> entries = new ArrayList<>();
    long end = 0;
    for (Parameter parameter : parameters) {
      entries.add(new Segment.Entry(parameter, end));
      end += parameter.elements();
    }
    return new BucketShards(
        0, "all", ShardSplit.ofAll(new Segment(entries, end, 1), _ -> true), 0, end, type);
  }

  /** Step 0 has no gradients, step 3 reopens step 2, and step 4 overflows. */
  private static List<Op> steps(
      Bench bench, BucketShards bucket, CompressorMemory memory, CompressorGroup group) {
    Compressor compressor = group.members().values().iterator().next();
    List<Op> ops = new ArrayList<>();
    memory.uploadTables(ops::add);
    for (int step = 0; step < 6; step++) {
      Buffer shard =
          step == 0
              ? bench.zeros(bucket.type(), bucket.shardElements())
              : bench.random(bucket.type(), bucket.shardElements(), step);
      if (step == 3) {
        ops.addAll(compressor.reopen(bench.zeros(bucket.type(), bucket.shardElements())));
      } else if (step == 4) {
        ops.add(
            new Copy(bench.floats(bucket.type(), Float.POSITIVE_INFINITY), shard.slice(9000, 1)));
      }
      var feedback =
          new Compressor.ErrorFeedback(
              bench.floats(DataType.FP32, 0.3f + step),
              bench.floats(DataType.FP32, step % 5 == 0 ? 0 : 1),
              step == 3);
      ops.addAll(compressor.compress(shard, feedback));
      for (Op op : group.exchange()) {
        ops.addAll(op instanceof Collective collective ? echo(collective) : List.of(op));
      }
      ops.addAll(compressor.decompress(shard, feedback));
    }
    return ops;
  }

  /** Stands in for a peer that sends the same message, and adds nothing to sums. */
  private static List<Op> echo(Collective collective) {
    Transfer transfer = collective.transfers().getFirst();
    long count = transfer.send().elements();
    return transfer.kind() == Transfer.Kind.ALL_GATHER
        ? List.of(
            new Copy(transfer.send(), transfer.receive().slice(0, count)),
            new Copy(transfer.send(), transfer.receive().slice(count, count)))
        : List.of();
  }
}
