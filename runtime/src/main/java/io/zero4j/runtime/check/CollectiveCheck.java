package io.zero4j.runtime.check;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Copy;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * Runs collectives on known values, and compares every element. As in a step, a tiny and a large
 * one follow each other on registered memory, so both of NCCL's protocols take part. The values are
 * whole numbers whose sums bf16 holds exactly, in any order.
 */
public final class CollectiveCheck implements AutoCloseable {
  /** A shard's alignment, in elements of 16 bits. */
  private static final int GRAIN = 64;

  /** A prime, so that values which land in another slice are not right by chance. */
  private static final int PERIOD = 1021;

  /** With values up to 3, a sum stays below 256. */
  private static final int MOST_ADDENDS = 64;

  private final Device device;
  private final Communicator members;
  private final Group group;
  private final MemoryArena arena = new MemoryArena();
  private final Stream stream;
  private final List<Integer> shares;
  private final Buffer onDevice;
  private final Buffer onHost;
  private int round;

  /**
   * All members make it, and call it, together.
   *
   * @param bytes about the size of the large collective's whole array
   */
  public CollectiveCheck(Device device, Communicator members, long bytes) {
    this.device = device;
    this.members = members;
    group = members.group();
    long share = Sizes.roundUp(Math.max(1, bytes / Float.BYTES / group.size()), GRAIN);
    shares = List.of(GRAIN, Math.toIntExact(share));
    long elements = 2 * (GRAIN + share) * group.size();
    onDevice = arena.reserve(Placement.COLLECTIVE, Category.BUFFERS, DataType.FP32, elements);
    onHost = arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.FP32, elements);
    arena.commit(device);
    arena.whole(Placement.COLLECTIVE).ifPresent(members::register);
    stream = device.newStream("check", true);
  }

  /**
   * Tries a collective in fp32 and bf16, each eagerly and in two replays of a graph.
   *
   * @return the first wrong value that this rank received, in words
   */
  public Optional<String> fault(Transfer.Kind kind) {
    if (kind == Transfer.Kind.ALL_TO_ALL) {
      members.connectPairs();
    }
    // A rank that has found a fault goes on, since the others wait for it.
    List<String> faults = new ArrayList<>();
    for (DataType type : List.of(DataType.FP32, DataType.BF16)) {
      List<Command> commands =
          transfers(kind, onDevice.as(type)).stream()
              .<Command>map(each -> new Command.Run(stream, new Collective(members, "check", each)))
              .toList();
      run(kind, type, "eager", () -> commands.forEach(Command::issue)).ifPresent(faults::add);
      try (Graph graph = device.instantiate(stream, commands)) {
        run(kind, type, "captured", graph::launch).ifPresent(faults::add);
        run(kind, type, "captured", graph::launch).ifPresent(faults::add);
      }
    }
    return faults.stream().findFirst();
  }

  /** The tiny and the large transfer, laid out in {@code memory}. */
  private List<Transfer> transfers(Transfer.Kind kind, Buffer memory) {
    List<Transfer> transfers = new ArrayList<>();
    long at = 0;
    for (int share : shares) {
      long whole = (long) share * group.size();
      transfers.add(
          Transfer.of(kind, memory.slice(at, whole), memory.slice(at + whole, whole), group));
      at += 2 * whole;
    }
    return transfers;
  }

  private Optional<String> run(Transfer.Kind kind, DataType type, String how, Runnable launch) {
    round++;
    List<Transfer> mirrored = transfers(kind, onHost.as(type));
    onHost.segment().fill((byte) 0);
    for (Transfer transfer : mirrored) {
      float[] values = new float[Math.toIntExact(transfer.send().elements())];
      for (int i = 0; i < values.length; i++) {
        values[i] = sent(kind, group.index(), i);
      }
      transfer.send().write(0, values, 0, values.length);
    }
    stream.launch(new Copy(onHost, onDevice));
    launch.run();
    stream.launch(new Copy(onDevice, onHost));
    stream.synchronize();
    return mirrored.stream()
        .flatMap(transfer -> wrongValue(transfer).stream())
        .findFirst()
        .map(
            wrong ->
                "rank %d got a wrong result from the %s %s of %s"
                    .formatted(group.worldRank(group.index()), how, kind, wrong));
  }

  private static boolean isSum(Transfer.Kind kind) {
    return kind == Transfer.Kind.ALL_REDUCE || kind == Transfer.Kind.REDUCE_SCATTER;
  }

  private float sent(Transfer.Kind kind, int member, int element) {
    int place = element % PERIOD;
    int mixed = Math.floorMod((((member * PERIOD + place) * 31 + round) * 0x9E3779B1) >> 8, 251);
    if (!isSum(kind)) {
      return 1 + mixed;
    }
    return (member + place) % Math.ceilDiv(group.size(), MOST_ADDENDS) == 0 ? 1 + mixed % 3 : 0;
  }

  private Optional<String> wrongValue(Transfer transfer) {
    Transfer.Kind kind = transfer.kind();
    float[] got = new float[Math.toIntExact(transfer.receive().elements())];
    transfer.receive().read(0, got, 0, got.length);
    float[] sums = new float[PERIOD];
    for (int member = 0; isSum(kind) && member < group.size(); member++) {
      for (int place = 0; place < PERIOD; place++) {
        sums[place] += sent(kind, member, place);
      }
    }
    int share = kind == Transfer.Kind.REDUCE_SCATTER ? got.length : got.length / group.size();
    int own = group.index() * share;
    for (int i = 0; i < got.length; i++) {
      float expected =
          switch (kind) {
            case ALL_GATHER -> sent(kind, i / share, i % share);
            case ALL_TO_ALL -> sent(kind, i / share, own + i % share);
            case BROADCAST -> sent(kind, transfer.root(), i);
            case ALL_REDUCE -> sums[i % PERIOD];
            case REDUCE_SCATTER -> sums[(own + i) % PERIOD];
          };
      if (got[i] != expected) {
        return Optional.of(
            "%s in %s: element %d%s is %s, not %s"
                .formatted(
                    Sizes.format(transfer.bytes()),
                    transfer.send().type(),
                    i,
                    sender(transfer, i / share),
                    got[i],
                    expected));
      }
    }
    return Optional.empty();
  }

  private String sender(Transfer transfer, int slice) {
    return switch (transfer.kind()) {
      case ALL_GATHER, ALL_TO_ALL -> ", from rank " + group.worldRank(slice) + ",";
      case BROADCAST, ALL_REDUCE, REDUCE_SCATTER -> "";
    };
  }

  @Override
  public void close() {
    try (arena) {
      stream.close();
    }
  }
}
