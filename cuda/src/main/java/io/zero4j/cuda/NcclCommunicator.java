package io.zero4j.cuda;

import static org.bytedeco.cuda.global.nccl.ncclAllGather;
import static org.bytedeco.cuda.global.nccl.ncclAllReduce;
import static org.bytedeco.cuda.global.nccl.ncclAlltoAll;
import static org.bytedeco.cuda.global.nccl.ncclBfloat16;
import static org.bytedeco.cuda.global.nccl.ncclBroadcast;
import static org.bytedeco.cuda.global.nccl.ncclCommDeregister;
import static org.bytedeco.cuda.global.nccl.ncclCommRegister;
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
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Placement;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.IntFunction;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.bytedeco.cuda.nccl.ncclComm;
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

  /** NCCL's handle for each registered address. */
  private final NavigableMap<Long, Pointer> registrations = new TreeMap<>();

  private boolean pairsConnected;
  private boolean closed;

  private NcclCommunicator(CudaDevice device, NcclHandle handle, Group group, int budget) {
    this.device = device;
    this.handle = handle;
    this.group = group;
    this.budget = budget;
  }

  static Communicator connect(CudaDevice device, byte[] jobId, int rank, int size) {
    NcclHandle handle = NcclHandle.join(device.supervisor(), jobId, rank, size);
    return new NcclCommunicator(device, handle, Group.world(rank, size), NO_BUDGET).start();
  }

  @Override
  public Communicator split(int partSize, int partStride, int maxMultiprocessors) {
    Group part = group.part(partSize, partStride);
    if (partSize == 1) {
      return new SilentCommunicator(part);
    }
    NcclHandle child = handle.split(part.first(), part.index(), maxMultiprocessors);
    return new NcclCommunicator(device, child, part, maxMultiprocessors).start();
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
    return this;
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
    if (registrations.containsKey(memory.address())) {
      return true;
    }
    Slot registration = new Slot();
    int status =
        handle.status(
            communicator ->
                ncclCommRegister(
                    communicator,
                    Pointers.at(memory.address()),
                    memory.bytes(),
                    registration.pointer()));
    try {
      Status.nccl(status, "ncclCommRegister");
    } catch (RunFailedException e) {
      LOG.warn("Collectives use unregistered memory: {}", e.getMessage());
      return false;
    }
    handle.settle("ncclCommRegister");
    if (registration.address() == 0) {
      return false; // Registration is switched off in NCCL's environment.
    }
    registrations.put(memory.address(), registration.value());
    return true;
  }

  /** Forgets what is registered in a range of memory, which may then be freed. */
  void deregister(long address, long bytes) {
    Map<Long, Pointer> within = registrations.subMap(address, address + bytes);
    for (Pointer registration : within.values()) {
      device
          .supervisor()
          .quietly(
              () ->
                  handle.run(
                      "ncclCommDeregister",
                      communicator -> ncclCommDeregister(communicator, registration)));
    }
    within.clear();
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
    device.supervisor().check();
  }

  /** Peers learn of it through the device's lifeline. */
  @Override
  public void abort(Throwable cause) {
    LOG.debug("Aborting every communicator", device.supervisor().fail(cause));
  }

  @Override
  public void close() {
    if (closed) {
      return;
    }
    closed = true;
    device.supervisor().quietly(device::synchronize);
    deregister(0, Long.MAX_VALUE);
    if (device.supervisor().failed()) {
      device.closeGraphs(); // An abort waits until no graph refers to the communicator.
    }
    handle.close();
    device.forget(this);
  }
}
