package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudart.cudaEventDisableTiming;
import static org.bytedeco.cuda.global.cudart.cudaStreamCaptureModeThreadLocal;

import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.NcclFeature;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.AttentionBackward;
import io.zero4j.runtime.op.AttentionForward;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.CompoundOp;
import io.zero4j.runtime.op.Convolve;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.ExternalAccess;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.HostTask;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** One GPU, in its primary context. It turns ops into calls, and owns whatever those need. */
final class CudaDevice implements Device {
  private final GpuInfo card;
  private final GpuBackend.Options options;
  private final Watchdog watchdog;
  private final Set<CudaStream> streams = new LinkedHashSet<>();
  private final Set<CudaGraph> graphs = new LinkedHashSet<>();
  private final Set<NcclCommunicator> communicators = new LinkedHashSet<>();
  private final Set<String> warned = new HashSet<>();
  private final CudaMemory memory;
  private final KernelLauncher kernels;
  private final Gemms gemms;
  private final Attentions attentions;
  private final Convolutions convolutions;
  private final Nvtx ranges = new Nvtx();
  private boolean closed;

  CudaDevice(GpuInfo card, GpuBackend.Options options) {
    this.card = card;
    this.options = options;
    watchdog = new Watchdog(options.timeout());
    memory = new CudaMemory(watchdog);
    kernels =
        new KernelLauncher(new KernelCompiler(card.architecture(), DiskCache.ofUser("kernels")));
    gemms =
        new Gemms(
            kernels,
            new GemmTuner(card, DiskCache.ofUser("gemms"), this::synchronize),
            options.allowTf32());
    attentions = new Attentions(kernels, new CudnnPlanner(card, DiskCache.ofUser("attention")));
    convolutions = new Convolutions(card, DiskCache.ofUser("convolutions"), options.allowTf32());
  }

  @Override
  public Kind kind() {
    return Kind.CUDA;
  }

  @Override
  public String description() {
    return card.name();
  }

  @Override
  public OptionalInt multiprocessors() {
    return OptionalInt.of(card.multiprocessors());
  }

  @Override
  public Allocation allocate(Placement placement, long bytes) {
    // With no communicator nothing can be registered, and NCCL need not even be installed.
    boolean plain = placement == Placement.COLLECTIVE && communicators.isEmpty();
    Allocation allocation = memory.allocate(plain ? Placement.DEVICE : placement, bytes);
    AtomicBoolean freed = new AtomicBoolean();
    return new Allocation(
        allocation.memory(),
        allocation.onHost(),
        () -> {
          if (!freed.getAndSet(true)) {
            watchdog.quietly(this::synchronize); // Freeing would wait too, with no deadline.
            communicators.forEach(each -> each.deregister(allocation.memory().address(), bytes));
            allocation.free().run();
          }
        });
  }

  @Override
  public long freeBytes() {
    return memory.freeBytes();
  }

  @Override
  public CudaStream newStream(String name, boolean urgent) {
    CudaStream stream = new CudaStream(this, name, CudaStream.create(urgent), true);
    streams.add(stream);
    return stream;
  }

  @Override
  public Stream foreignStream(long handle) {
    return new CudaStream(this, "the caller's", new CUstream_st(Pointers.at(handle)), false);
  }

  @Override
  public Event newEvent() {
    return new CudaEvent(watchdog, cudaEventDisableTiming);
  }

  @Override
  public Graph instantiate(Stream origin, List<Command> commands) {
    watchdog.check();
    List<Runnable> calls = new ArrayList<>();
    for (Command command : commands) {
      calls.add(
          command instanceof Command.Run run
              ? CudaStream.of(run.stream()).prepare(run.op(), true)
              : command::issue);
    }
    CudaGraph graph =
        CudaGraph.instantiate(
            CudaStream.of(origin),
            cudaStreamCaptureModeThreadLocal,
            () -> calls.forEach(Runnable::run));
    graphs.add(graph);
    return graph;
  }

  /**
   * Compiles, plans and tunes what an op needs. The result only queues it, so it can be captured.
   */
  Runnable prepare(Op op, CudaStream stream, boolean replayed) {
    return switch (op) {
      case Copy copy -> () -> CudaMemory.copy(copy.from(), copy.to(), stream.handle());
      case Clear clear ->
          () -> CudaMemory.clear(clear.buffer().address(), clear.buffer().bytes(), stream.handle());
      case ExternalAccess _ -> () -> {};
      case Collective collective ->
          () -> collective.communicator().perform(collective, stream.handle().address());
      case Gemm gemm -> gemms.prepare(gemm, stream);
      case AttentionForward forward -> attentions.prepare(forward, stream);
      case AttentionBackward backward -> attentions.prepare(backward, stream);
      case Convolve convolve -> convolutions.prepare(convolve, stream);
      case HostTask task ->
          kernels.prepare(List.of(stream.hostCalls().enter(task, replayed)), stream);
      case CompoundOp compound -> CompoundOps.prepare(compound, kernels, stream, replayed);
      case KernelOp kernelOp ->
          kernels.prepare(
              card.architecture().startsWith("sm_7")
                  ? kernelOp.launchesBeforeAmpere()
                  : kernelOp.launches(),
              stream);
      default ->
          throw new IllegalArgumentException(op.name() + " has no kernel, so a GPU cannot run it");
    };
  }

  @Override
  public void annotate(@Nullable String name) {
    ranges.annotate(name);
  }

  /** Loads NCCL, with its environment in place. */
  void loadNccl() {
    NcclEnvironment.apply(NcclEnvironment.wanted(options, card));
    Library.NCCL.require();
  }

  GpuInfo card() {
    return card;
  }

  /** Those that the config switches on or off. */
  Map<NcclFeature, Boolean> ncclFeatures() {
    return options.ncclFeatures();
  }

  NcclSupport ncclSupport(Group group) {
    return new NcclSupport(
        NcclHandle.version(),
        options.ranksPerNode().stream().anyMatch(size -> group.nodes(size) > 1),
        card.multicast(),
        card.shared(),
        Library.folderOfLoaded("libsharp_coll").isPresent());
  }

  /** For what holds for each of a job's communicators alike. */
  void warnOnce(String warning) {
    if (warned.add(warning)) {
      LoggerFactory.getLogger(CudaDevice.class).warn(warning);
    }
  }

  Watchdog watchdog() {
    return watchdog;
  }

  /** Waits for every stream of ours. */
  void synchronize() {
    streams.forEach(CudaStream::synchronize);
  }

  void adopt(NcclCommunicator communicator) {
    communicators.add(communicator);
  }

  void forget(NcclCommunicator communicator) {
    communicators.remove(communicator);
  }

  void forget(CudaStream stream) {
    streams.remove(stream);
  }

  void forget(CudaGraph graph) {
    graphs.remove(graph);
  }

  void closeGraphs() {
    List.copyOf(graphs).forEach(CudaGraph::close);
  }

  @Override
  public void close() {
    if (closed) {
      return;
    }
    closed = true;
    annotate(null);
    closeGraphs();
    List.copyOf(streams).forEach(CudaStream::close);
    List.copyOf(communicators).reversed().forEach(NcclCommunicator::close);
    convolutions.close();
    attentions.close();
    gemms.close();
    kernels.close();
    memory.close();
    watchdog.close();
  }
}
