package io.zero4j.cuda;

import static org.bytedeco.cuda.global.nccl.ncclAllGather;
import static org.bytedeco.cuda.global.nccl.ncclAllReduce;
import static org.bytedeco.cuda.global.nccl.ncclAlltoAll;
import static org.bytedeco.cuda.global.nccl.ncclBfloat16;
import static org.bytedeco.cuda.global.nccl.ncclBroadcast;
import static org.bytedeco.cuda.global.nccl.ncclFloat16;
import static org.bytedeco.cuda.global.nccl.ncclFloat32;
import static org.bytedeco.cuda.global.nccl.ncclFloat64;
import static org.bytedeco.cuda.global.nccl.ncclGroupEnd;
import static org.bytedeco.cuda.global.nccl.ncclGroupStart;
import static org.bytedeco.cuda.global.nccl.ncclInt32;
import static org.bytedeco.cuda.global.nccl.ncclInt64;
import static org.bytedeco.cuda.global.nccl.ncclReduceScatter;
import static org.bytedeco.cuda.global.nccl.ncclSum;
import static org.bytedeco.cuda.global.nccl.ncclUint8;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Region;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.NcclFeature;
import io.zero4j.runtime.comm.NcclFeatures;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Placement;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.function.IntFunction;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.bytedeco.cuda.nccl.ncclComm;
import org.bytedeco.cuda.nccl.ncclConfig_t;
import org.bytedeco.javacpp.Pointer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Collectives on NCCL, among processes that have one GPU each. */
final class NcclCommunicator implements Communicator {
  private static final Logger LOG = LoggerFactory.getLogger(NcclCommunicator.class);

  /** NCCL connects an algorithm at its first use, and chooses algorithms by size. */
  private static final List<Long> WARM_UP_BYTES = List.of(1L << 10, 4L << 20);

  private final CudaDevice device;
  private final NcclHandle handle;
  private final Group group;
  private final int budget;

  private final Set<NcclFeature> asked;
  private final Map<NcclFeature, String> declined = new EnumMap<>(NcclFeature.class);
  private final NcclRegistrations registrations;
  private boolean pairsConnected;
  private boolean closed;

  /** {@code maker} makes the handle from its config. */
  private NcclCommunicator(
      CudaDevice device,
      Group group,
      int budget,
      Set<NcclFeature> asked,
      Function<ncclConfig_t, NcclHandle> maker) {
    this.device = device;
    this.group = group;
    this.budget = budget;
    this.asked = asked;
    NcclSupport support = device.ncclSupport(group);
    Set<NcclFeature> passed = new TreeSet<>(asked);
    passed.removeIf(feature -> support.withheld(feature).isPresent());
    handle = maker.apply(NcclHandle.config(budget, passed));
    registrations = new NcclRegistrations(device.watchdog(), handle);
  }

  static Communicator connect(CudaDevice device, byte[] jobId, int rank, int size) {
    Set<NcclFeature> asked = new TreeSet<>(device.ncclFeatures().keySet());
    asked.removeIf(feature -> !device.ncclFeatures().getOrDefault(feature, false));
    return new NcclCommunicator(
            device,
            Group.world(rank, size),
            NO_BUDGET,
            asked,
            config -> NcclHandle.join(device.watchdog(), device.card(), jobId, rank, size, config))
        .start();
  }

  @Override
  public Communicator split(int partSize, int partStride, int maxMultiprocessors) {
    return split(partSize, partStride, maxMultiprocessors, Set.of());
  }

  @Override
  public Communicator split(
      int partSize, int partStride, int maxMultiprocessors, Set<NcclFeature> more) {
    Group part = group.part(partSize, partStride);
    if (partSize == 1) {
      return new SilentCommunicator(part);
    }
    Set<NcclFeature> all = new TreeSet<>(asked);
    all.addAll(more);
    return new NcclCommunicator(
            device,
            part,
            maxMultiprocessors,
            all,
            config -> handle.split(part.first(), part.index(), config))
        .start();
  }

  private Communicator start() {
    device.adopt(this);
    try {
      handle.settle("all " + size() + " ranks to connect");
      warmUp(this::ringTransfers);
    } catch (RuntimeException e) {
      abort(e);
      close();
      throw e;
    }
    // Only now has NCCL loaded its plug-ins.
    NcclSupport support = device.ncclSupport(group);
    asked.forEach(feature -> support.obstacle(feature).ifPresent(why -> decline(feature, why)));
    return this;
  }

  private void decline(NcclFeature feature, String why) {
    if (asked.contains(feature)
        && declined.putIfAbsent(feature, why) == null
        && group.worldRank(rank()) == 0) {
      device.warnOnce(
          "runtime.nccl.%s has no effect on a group of %d ranks: %s"
              .formatted(feature, size(), why));
    }
  }

  @Override
  public NcclFeatures features() {
    return new NcclFeatures(
        asked,
        Set.copyOf(declined.keySet()),
        device.ncclSupport(group).candidates(device.ncclFeatures()));
  }

  @Override
  public void connectPairs() {
    if (!pairsConnected) {
      // Without the symbol, the loader would end the process at the first call.
      Library.NCCL.requireSupported(Library.NCCL.version(), "an all-to-all, which qgZ uses");
      pairsConnected = true;
      warmUp(whole -> List.of(Transfer.allToAll(whole.apply(0), whole.apply(1))));
    }
  }

  private List<Transfer> ringTransfers(IntFunction<Buffer> whole) {
    long share = whole.apply(0).elements() / size();
    return List.of(
        Transfer.allGather(whole.apply(0).slice(rank() * share, share), whole.apply(0)),
        Transfer.reduceScatter(whole.apply(1), whole.apply(1).slice(rank() * share, share)),
        Transfer.allReduce(whole.apply(2)),
        Transfer.broadcast(whole.apply(3), 0));
  }

  /**
   * Connects the peers and takes NCCL's memory now, outside any capture and before any arena.
   *
   * @param transfers makes the transfers from up to four buffers of one size, given by number
   */
  private void warmUp(Function<IntFunction<Buffer>, List<Transfer>> transfers) {
    long most = Math.ceilDiv(WARM_UP_BYTES.getLast(), (long) Float.BYTES * size()) * size();
    Allocator.Allocation memory = device.allocate(Placement.DEVICE, 4 * most * Float.BYTES);
    Region region = new Region();
    region.bind(memory.memory(), false);
    try (Stream stream = device.newStream("warm-up", true)) {
      for (long bytes : WARM_UP_BYTES) {
        long share = Math.ceilDiv(bytes, (long) Float.BYTES * size());
        IntFunction<Buffer> whole =
            i -> new Buffer(region, i * most * Float.BYTES, share * size(), DataType.FP32);
        stream.launch(new Collective(this, "NCCL's warm-up", transfers.apply(whole)));
      }
      stream.synchronize();
    } finally {
      memory.free().run();
    }
  }

  @Override
  public Group group() {
    return group;
  }

  @Override
  public void perform(Collective collective, long nativeStream) {
    CUstream_st stream = new CUstream_st(Pointers.at(nativeStream));
    collective.transfers().forEach(this::checkSizes);
    handle.run(
        collective.name(),
        communicator -> {
          Status.nccl(ncclGroupStart(), "ncclGroupStart");
          try {
            collective.transfers().forEach(transfer -> queue(transfer, communicator, stream));
          } catch (RuntimeException e) {
            ncclGroupEnd(); // An open group would swallow this thread's later calls.
            throw e;
          }
          return ncclGroupEnd();
        });
  }

  /** NCCL is given one count, and would run past the end of a buffer that disagrees with it. */
  private void checkSizes(Transfer transfer) {
    long sent = transfer.send().bytes();
    long received = transfer.receive().bytes();
    boolean agree =
        switch (transfer.kind()) {
          case ALL_GATHER -> sent * size() == received;
          case REDUCE_SCATTER -> sent == received * size();
          case ALL_REDUCE, BROADCAST -> sent == received;
          case ALL_TO_ALL -> sent == received && transfer.send().elements() % size() == 0;
        };
    if (!agree || transfer.send().type() != transfer.receive().type()) {
      throw new IllegalArgumentException(transfer + " does not fit " + size() + " ranks");
    }
  }

  private void queue(Transfer transfer, ncclComm communicator, CUstream_st stream) {
    Pointer send = Pointers.at(transfer.send().address());
    Pointer receive = Pointers.at(transfer.receive().address());
    long count = Math.min(transfer.send().elements(), transfer.receive().elements());
    int type = typeCode(transfer.send().type());
    switch (transfer.kind()) {
      case ALL_GATHER ->
          Status.nccl(
              ncclAllGather(send, receive, count, type, communicator, stream), "ncclAllGather");
      case REDUCE_SCATTER ->
          Status.nccl(
              ncclReduceScatter(send, receive, count, type, ncclSum, communicator, stream),
              "ncclReduceScatter");
      case ALL_REDUCE ->
          Status.nccl(
              ncclAllReduce(send, receive, count, type, ncclSum, communicator, stream),
              "ncclAllReduce");
      case ALL_TO_ALL ->
          Status.nccl(
              ncclAlltoAll(send, receive, count / size(), type, communicator, stream),
              "ncclAlltoAll");
      case BROADCAST ->
          Status.nccl(
              ncclBroadcast(send, receive, count, type, transfer.root(), communicator, stream),
              "ncclBroadcast");
    }
  }

  private static int typeCode(DataType type) {
    return switch (type) {
      case FP32 -> ncclFloat32;
      case BF16 -> ncclBfloat16;
      case FP16 -> ncclFloat16;
      case FP64 -> ncclFloat64;
      case INT32 -> ncclInt32;
      case INT64 -> ncclInt64;
      case UINT8 -> ncclUint8;
    };
  }

  @Override
  public boolean register(Buffer memory) {
    if (!device.ncclSupport(group).registers()) {
      return false;
    }
    if (!registrations.holds(memory)
        && asked.contains(NcclFeature.SYMMETRIC_MEMORY)
        && !declined.containsKey(NcclFeature.SYMMETRIC_MEMORY)) {
      registerWindow(memory);
    }
    if (!registrations.holds(memory)) {
      registrations.addLocal(memory);
    }
    return registrations.holds(memory);
  }

  private void registerWindow(Buffer memory) {
    List<String> sizes =
        new RankLocation(device, this, size())
            .share("size of a window", Long.toString(memory.bytes()));
    if (Set.copyOf(sizes).size() > 1) {
      declineWindows("the ranks' buffers differ in size");
    } else if (!registrations.addWindow(memory)) {
      declineWindows("NCCL made no window, which takes GPUs that map each other's memory");
    } else if (device.card().shared()) {
      declineWindows("NCCL made the window, but ranks that share a card are separate hosts to it");
    }
  }

  private void declineWindows(String why) {
    decline(NcclFeature.SYMMETRIC_MEMORY, why);
    decline(NcclFeature.CTA_ZERO, why);
  }

  /** See {@link NcclRegistrations#remove}. */
  void deregister(long address, long bytes) {
    registrations.remove(address, bytes);
  }

  @Override
  public Map<String, String> settings() {
    Map<String, String> variables = NcclEnvironment.inForce();
    Map<String, String> settings = new LinkedHashMap<>();
    settings.put("nccl_version", Library.NCCL.version());
    settings.put(
        "max_ctas",
        describeBudget(
            budget, variables.get("NCCL_MAX_CTAS"), System.getenv("NCCL_MAX_CTAS") != null));
    for (NcclFeature feature : asked) {
      String why = declined.get(feature);
      settings.put(feature.toString(), why == null ? "in force" : "declined: " + why);
    }
    settings.putAll(variables);
    return settings;
  }

  /** The budget in force: NCCL lets its variable replace that of every communicator. */
  static String describeBudget(int budget, @Nullable String variable, boolean setByUser) {
    String asked = Integer.toString(budget);
    if (variable == null) {
      return budget == NO_BUDGET ? "NCCL's choice" : asked;
    }
    if (budget == NO_BUDGET || variable.equals(asked)) {
      return variable;
    }
    return variable
        + " ("
        + (setByUser ? "the user's " : "")
        + "NCCL_MAX_CTAS replaces the budget of "
        + asked
        + ")";
  }

  @Override
  public void check() {
    device.watchdog().check();
  }

  /** Peers learn of it through the device's control channel. */
  @Override
  public void abort(Throwable cause) {
    LOG.debug("Aborting every communicator", device.watchdog().fail(cause));
  }

  @Override
  public void close() {
    if (closed) {
      return;
    }
    closed = true;
    device.watchdog().quietly(device::synchronize);
    deregister(0, Long.MAX_VALUE);
    if (device.watchdog().failed()) {
      device.closeGraphs(); // An abort waits until no graph refers to the communicator.
    }
    handle.close();
    device.forget(this);
  }
}
