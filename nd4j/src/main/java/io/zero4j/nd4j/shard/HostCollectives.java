package io.zero4j.nd4j.shard;

import io.zero4j.engine.Rank;
import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.nd4j.linalg.api.ndarray.INDArray;

/** Small blocking collectives of a wrapper's own, in the engine's one order. */
final class HostCollectives {
  private static final int NUMBERS = 1024;
  private static final int CHUNK_ELEMENTS = 1 << 16;

  /** Its memory, which is reserved before the engine is made. */
  record Room(Buffer numbers, Buffer chunk) {
    Room(MemoryArena arena, int ranks) {
      this(
          arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.FP64, (long) NUMBERS * ranks),
          arena.reserve(
              Placement.STAGING, Category.BUFFERS, DataType.FP32, ranks > 1 ? CHUNK_ELEMENTS : 0));
    }
  }

  private final Lanes lanes;
  private final Communicator world;
  private final Rank rank;
  private final Room room;

  HostCollectives(Engine engine, Rank rank, Room room) {
    this.rank = rank;
    this.lanes = engine.lanes();
    this.world = engine.hostLoop().world();
    this.room = room;
  }

  /**
   * Gives every rank the few numbers of each, in rank order, in whichever wrapper they call this.
   */
  double[][] announce(double[] mine) {
    String what = "agreement on the next call";
    if (!rank.onGpu() || rank.count() == 1) {
      return share(rank.location().world(), what, mine);
    }
    // A collective would queue behind the running step.
    return rank
        .shareOnHost(
            what, Arrays.stream(mine).mapToObj(Double::toString).collect(Collectors.joining(" ")))
        .stream()
        .map(text -> Arrays.stream(text.split(" ")).mapToDouble(Double::parseDouble).toArray())
        .toArray(double[][]::new);
  }

  private double[][] share(Communicator over, String what, double[] mine) {
    if (world.size() == 1) {
      return new double[][] {mine};
    }
    Buffer all = room.numbers.slice(0, (long) mine.length * world.size());
    IntFunction<Buffer> ofRank = index -> all.slice((long) index * mine.length, mine.length);
    ofRank.apply(world.rank()).segment().copyFrom(MemorySegment.ofArray(mine));
    run(over, what, Transfer.allGather(ofRank.apply(world.rank()), all));
    return IntStream.range(0, world.size())
        .mapToObj(index -> ofRank.apply(index).segment().toArray(ValueLayout.JAVA_DOUBLE))
        .toArray(double[][]::new);
  }

  /** Sums in rank order, so that all ranks get the same bits. */
  double[] sum(String what, double[] mine) {
    double[] sums = new double[mine.length];
    for (int at = 0; at < mine.length; at += NUMBERS) {
      for (double[] theirs :
          share(world, what, Arrays.copyOfRange(mine, at, Math.min(mine.length, at + NUMBERS)))) {
        for (int i = 0; i < theirs.length; i++) {
          sums[at + i] += theirs[i];
        }
      }
    }
    return sums;
  }

  /** Overwrites a vector with rank 0's. */
  void broadcast(String what, INDArray vector) {
    MemorySegment memory = FlatArrays.memory(vector);
    for (long at = 0; world.size() > 1 && at < vector.length(); at += CHUNK_ELEMENTS) {
      Buffer chunk = room.chunk.slice(0, Math.min(CHUNK_ELEMENTS, vector.length() - at));
      MemorySegment part = memory.asSlice(at * Float.BYTES, chunk.bytes());
      if (world.rank() == 0) {
        chunk.segment().copyFrom(part);
      }
      run(world, what, Transfer.broadcast(chunk, 0));
      part.copyFrom(chunk.segment());
    }
  }

  private void run(Communicator over, String what, Transfer transfer) {
    lanes.issue(Lane.REDUCE, new Collective(over, what, transfer));
    lanes.awaitOnHost(transfer.receive());
  }
}
