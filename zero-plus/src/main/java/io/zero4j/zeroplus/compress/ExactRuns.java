package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;

/** What goes exactly in a shard, packed end to end so that it travels in one piece. */
final class ExactRuns {
  private static final int THREADS = 256;
  private static final int BLOCK_ELEMENTS = 1024;

  private final List<ShardSplit.ExactRun> runs;
  private final Buffer packed;
  private final Buffer table;
  private final long blocks;

  ExactRuns(ShardSplit split, Buffer packed, CompressorMemory memory) {
    this.runs = split.exact();
    this.packed = packed;
    List<LongStream> rows = new ArrayList<>();
    long block = 0;
    long at = 0;
    for (ShardSplit.ExactRun run : runs) {
      rows.add(LongStream.of(block, run.offset(), at, run.count()));
      block += Math.ceilDiv(run.count(), BLOCK_ELEMENTS);
      at += run.count();
    }
    table = memory.table(rows.stream());
    blocks = block;
  }

  List<Op> pack(Buffer shard) {
    return runs.isEmpty() ? List.of() : List.of(new CopyRuns(this, shard, false));
  }

  List<Op> unpack(Buffer shard) {
    return runs.isEmpty() ? List.of() : List.of(new CopyRuns(this, shard, true));
  }

  private record CopyRuns(ExactRuns exact, Buffer shard, boolean unpack) implements KernelOp {
    private Buffer from() {
      return unpack ? exact.packed : shard;
    }

    private Buffer to() {
      return unpack ? shard : exact.packed;
    }

    @Override
    public void declare(Accesses accesses) {
      accesses.reads(exact.table, from()).writes(to());
    }

    @Override
    public long bytesTouched() {
      return exact.packed.bytes() + exact.packed.elements() * shard.type().bytes();
    }

    @Override
    public void run(Workers workers) {
      long at = 0;
      for (ShardSplit.ExactRun run : exact.runs) {
        Buffer inShard = shard.slice(run.offset(), run.count());
        Buffer inPacked = exact.packed.slice(at, run.count());
        new Convert(unpack ? inPacked : inShard, unpack ? inShard : inPacked, false).run(workers);
        at += run.count();
      }
    }

    @Override
    public List<Launch> launches() {
      return List.of(
          Kernel.of(ExactRuns.class, "exact.cu", "copy_runs")
              .with("FROM", from().type())
              .with("TO", to().type())
              .launch(
                  exact.blocks,
                  THREADS,
                  exact.table,
                  exact.runs.size(),
                  from(),
                  to(),
                  unpack ? 1 : 0));
    }
  }
}
