package io.zero4j.benchmarks.calibration;

import io.zero4j.benchmarks.Stopwatch;
import io.zero4j.benchmarks.report.TimingStatistics;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.plan.time.CollectiveShape;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.stream.LongStream;

/** Times collectives among all ranks, with nothing else running. */
public final class CollectiveTimer {
  private static final List<Transfer.Kind> KINDS =
      List.of(
          Transfer.Kind.ALL_GATHER,
          Transfer.Kind.REDUCE_SCATTER,
          Transfer.Kind.ALL_REDUCE,
          Transfer.Kind.ALL_TO_ALL);
  private static final int ALIGNMENT_ELEMENTS = 64;
  private static final int ROUNDS = 9;
  private static final long BYTES_PER_ROUND = 4 << 20;
  private static final int MOST_CALLS_PER_ROUND = 10;
  private static final long WARM_UP_BYTES = 128 << 20;
  private static final int MOST_WARM_UP_CALLS = 12_000;

  private CollectiveTimer() {}

  /**
   * Times each kind at each size. All ranks call it together.
   *
   * @param sizes in bytes, rising
   * @param timed hears the seconds of each call
   */
  static void sweep(
      RankLocation location,
      DataType type,
      List<Long> sizes,
      BiConsumer<CollectiveShape, TimingStatistics> timed) {
    location.world().connectPairs();
    try (MemoryArena arena = new MemoryArena();
        Stream stream = location.device().newStream("collectives", true)) {
      long most = sizes.getLast() / type.bytes();
      Buffer send = arena.reserve(Placement.COLLECTIVE, Category.BUFFERS, type, most);
      Buffer receive = arena.reserve(Placement.COLLECTIVE, Category.BUFFERS, type, most);
      arena.commit(location.device());
      if (location.device().kind() == Device.Kind.CPU) {
        long count = sizes.getFirst() / type.bytes();
        warmUp(stream, send.slice(0, count), receive.slice(0, count), location.world());
      }
      for (Transfer.Kind kind : KINDS) {
        for (long size : sizes.reversed()) {
          timed.accept(
              new CollectiveShape(kind, size, location.world().group()),
              time(stream, inTurns(kind, size / type.bytes(), send, receive, location.world())));
        }
      }
    }
  }

  /** Or the first kinds would be timed while the JIT compiles, on the ranks' own cores. */
  private static void warmUp(Stream stream, Buffer send, Buffer receive, Communicator world) {
    long calls =
        Math.clamp(WARM_UP_BYTES / send.bytes(), 1, Math.ceilDiv(MOST_WARM_UP_CALLS, world.size()));
    for (long call = 0; call < calls; call++) {
      for (Transfer.Kind kind : KINDS) {
        stream.launch(new Collective(world, "warm-up", transfer(kind, send, receive, world)));
      }
      stream.synchronize();
    }
  }

  /** A transfer of {@code whole}: in place as the engine calls them, but for the all-to-all. */
  public static Transfer transfer(
      Transfer.Kind kind, Buffer whole, Buffer other, Communicator world) {
    return Transfer.of(kind, whole, other, world.group());
  }

  /**
   * Calls that each take the next stretch of the buffers. One stretch used again and again would
   * stay in the cache, as a model's weights and gradients do not.
   */
  private static Iterator<Collective> inTurns(
      Transfer.Kind kind, long count, Buffer send, Buffer receive, Communicator world) {
    long stride = Sizes.roundUp(count, ALIGNMENT_ELEMENTS);
    return LongStream.iterate(0, at -> at + stride + count <= send.elements() ? at + stride : 0)
        .mapToObj(at -> transfer(kind, send.slice(at, count), receive.slice(at, count), world))
        .map(transfer -> new Collective(world, "benchmark", transfer))
        .iterator();
  }

  private static TimingStatistics time(Stream stream, Iterator<Collective> turns) {
    int calls = Math.clamp(BYTES_PER_ROUND / turns.next().bytes(), 1, MOST_CALLS_PER_ROUND);
    Runnable round =
        () -> {
          for (int call = 0; call < calls; call++) {
            stream.launch(turns.next());
          }
          stream.synchronize();
        };
    double[] rounds = Stopwatch.times(ROUNDS, round)[0];
    return TimingStatistics.of(Arrays.stream(rounds).map(seconds -> seconds / calls).toArray());
  }
}
