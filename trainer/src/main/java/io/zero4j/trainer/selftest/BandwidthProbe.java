package io.zero4j.trainer.selftest;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.plan.time.ClusterFit;
import io.zero4j.trainer.plan.time.CollectiveShape;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;

/**
 * Times collectives in every part of a split at once, at sizes that rise until a call takes long.
 * So it needs about as long on a slow network as on a fast one. All ranks call it together.
 */
final class BandwidthProbe implements AutoCloseable {
  private static final long FIRST_BYTES = 8 << 10;
  private static final int SIZE_FACTOR = 8;
  private static final double LONGEST_CALL_SECONDS = 0.2;

  /** Short calls are queued in a row for this long, so that the host's wait is no part of them. */
  private static final double ROUND_SECONDS = 0.005;

  private static final int MOST_CALLS = 10;
  private static final int ROUNDS = 3;

  /**
   * A call that every rank has timed in its own group.
   *
   * @param seconds by rank
   */
  record Timing(CollectiveShape call, List<Double> seconds) {
    ClusterFit.Timed slowest() {
      return new ClusterFit.Timed(call, Collections.max(seconds));
    }

    /** In bytes a second, as nccl-tests counts them, for the slowest group. */
    double busBandwidth() {
      return call.busBytes() / Collections.max(seconds);
    }
  }

  private final Peers peers;
  private final Device device;
  private final Communicator members;
  private final MemoryArena arena = new MemoryArena();
  private final Stream stream;
  private final Buffer whole;
  private final Buffer other;

  BandwidthProbe(Peers peers, RankLocation location, Communicator members) {
    this.peers = peers;
    this.members = members;
    device = location.device();
    // CPU ranks take theirs from one memory.
    long bytes =
        device.kind() == Device.Kind.CUDA ? 256 << 20 : (16 << 20) / location.ranksPerNode();
    long elements = elements(Math.max(bytes, SIZE_FACTOR * FIRST_BYTES));
    whole = arena.reserve(Placement.COLLECTIVE, Category.BUFFERS, DataType.FP32, elements);
    other = arena.reserve(Placement.COLLECTIVE, Category.BUFFERS, DataType.FP32, elements);
    arena.commit(device);
    arena.whole(Placement.COLLECTIVE).ifPresent(members::register);
    stream = device.newStream("probe", true);
  }

  private long elements(long bytes) {
    return Sizes.roundUp(bytes / Float.BYTES, 4L * members.size());
  }

  /** At least two sizes, the largest last. */
  List<Timing> sweep(Transfer.Kind kind) {
    if (kind == Transfer.Kind.ALL_TO_ALL) {
      members.connectPairs();
    }
    List<Timing> timings = new ArrayList<>();
    double previous = ROUND_SECONDS;
    for (long bytes = FIRST_BYTES; elements(bytes) <= whole.elements(); bytes *= SIZE_FACTOR) {
      Collective collective = collective(kind, elements(bytes));
      int calls = Math.clamp(Math.round(ROUND_SECONDS / previous), 1, MOST_CALLS);
      timings.add(time(collective, calls, () -> stream.launch(collective)));
      previous = timings.getLast().slowest().seconds();
      if (timings.size() > 1 && nextSeconds(timings) > LONGEST_CALL_SECONDS) {
        break;
      }
    }
    return timings;
  }

  /** Only what a call took longer than the one before grows with its size; the rest is latency. */
  private static double nextSeconds(List<Timing> timings) {
    double last = timings.getLast().slowest().seconds();
    double before = timings.get(timings.size() - 2).slowest().seconds();
    return last + SIZE_FACTOR * Math.max(0, last - before);
  }

  /** The same call, replayed from a graph. */
  Timing captured(CollectiveShape call) {
    Collective collective = collective(call.kind(), call.bytes() / Float.BYTES);
    try (Graph graph = device.instantiate(stream, List.of(new Command.Run(stream, collective)))) {
      return time(collective, 1, graph::launch);
    }
  }

  private Collective collective(Transfer.Kind kind, long elements) {
    return new Collective(
        members,
        "timed " + kind,
        Transfer.of(kind, whole.slice(0, elements), other.slice(0, elements), members.group()));
  }

  /** The median of the rounds, after a call that connects what this size needs. */
  private Timing time(Collective collective, int calls, Runnable launch) {
    launch.run();
    stream.synchronize();
    double[] rounds = new double[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
      long start = System.nanoTime();
      for (int call = 0; call < calls; call++) {
        launch.run();
      }
      stream.synchronize();
      rounds[round] = (double) (System.nanoTime() - start) / 1e9 / calls;
    }
    Arrays.sort(rounds);
    return new Timing(
        new CollectiveShape(collective.kind(), collective.bytes(), members.group()),
        peers.share("the time of a collective", rounds[ROUNDS / 2]));
  }

  static String spell(double bytesPerSecond) {
    return bytesPerSecond >= 1e9
        ? String.format(Locale.ROOT, "%.1f GB/s", bytesPerSecond / 1e9)
        : String.format(Locale.ROOT, "%.1f MB/s", bytesPerSecond / 1e6);
  }

  @Override
  public void close() {
    try (arena) {
      stream.close();
    }
  }
}
