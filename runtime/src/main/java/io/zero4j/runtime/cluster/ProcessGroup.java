package io.zero4j.runtime.cluster;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.check.RaceChecker;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.NcclFeature;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.mpi.MpiCommunicator;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * This process as one rank of a job. Joining only finds the other ranks. The device and the
 * communicator are opened afterwards, because NCCL reads its settings once, and a library's caller
 * gives its config later.
 */
public final class ProcessGroup implements AutoCloseable {
  /** What is fixed for the life of a process once its GPU is open. */
  public record GpuSettings(
      boolean allowTf32,
      Map<String, String> ncclEnvironment,
      Map<NcclFeature, Boolean> ncclFeatures) {
    public static final GpuSettings DEFAULT = new GpuSettings(false, Map.of(), Map.of());

    @Override
    public String toString() {
      Map<String, Object> nccl = new TreeMap<>(ncclEnvironment);
      ncclFeatures.forEach((feature, on) -> nccl.put(feature.toString(), on));
      return "runtime.allow_tf32 " + allowTf32 + " and NCCL settings " + nccl;
    }
  }

  private static final Logger LOG = LoggerFactory.getLogger(ProcessGroup.class);

  private final LaunchEnvironment launch;
  private final Optional<GpuBackend> backend;
  private final Optional<ControlClient> client;
  private final List<RankInfo> rankInfos;
  private final CardAssignment cards;
  private final Duration firstTimeout;
  private final StopPoint stopPoint;
  private @Nullable RankLocation location;
  private GpuSettings settings = GpuSettings.DEFAULT;
  private boolean closed;

  private ProcessGroup(
      LaunchEnvironment launch,
      Optional<GpuBackend> backend,
      Optional<ControlClient> client,
      Duration timeout) {
    this.launch = launch;
    this.backend = backend;
    this.client = client;
    this.firstTimeout = timeout;
    this.stopPoint = client.map(ControlClient::stopPoint).orElseGet(StopPoint::new);
    this.rankInfos =
        share("all " + size() + " ranks to join", RankInfo.of(launch, backend).text()).stream()
            .map(RankInfo::parse)
            .toList();
    requireSame("device", rankInfos.stream().map(RankInfo::device).toList());
    this.cards = new CardAssignment(rankInfos);
  }

  /**
   * Waits for all ranks of the job.
   *
   * @param backend empty for the CPU
   */
  public static ProcessGroup join(
      LaunchEnvironment launch, Optional<GpuBackend> backend, Duration timeout) {
    if (launch.size() == 1) {
      return new ProcessGroup(launch, backend, Optional.empty(), timeout);
    }
    if (backend.isEmpty() && !launch.launcher().startsMpi()) {
      throw new BadInputException(
          "CPU ranks in separate processes talk through Open MPI, which cannot run under %s: start them with Open MPI's mpirun or with srun, or as threads of one process"
              .formatted(launch.launcher()));
    }
    ControlClient client =
        ControlClient.connect(launch.masterAddress(), launch.rank(), launch.size(), timeout);
    try {
      return new ProcessGroup(launch, backend, Optional.of(client), timeout);
    } catch (RuntimeException e) {
      try (client) {
        client.fail(e);
        throw e;
      }
    }
  }

  public int rank() {
    return launch.rank();
  }

  public int size() {
    return launch.size();
  }

  public StopPoint stopPoint() {
    return stopPoint;
  }

  /** How many ranks run on this node. */
  public int ranksOnNode() {
    return (int)
        rankInfos.stream().filter(info -> info.node().equals(rankInfos.get(rank()).node())).count();
  }

  /** The name of each rank's node. */
  public List<String> nodeNames() {
    return rankInfos.stream().map(RankInfo::node).toList();
  }

  /** How many ranks, this one included, run on its card. */
  public int cardSharers() {
    return cards.sharers(rank());
  }

  /** The number of this rank's card among those that the process sees; empty on the CPU. */
  public OptionalInt card() {
    return backend.isEmpty() ? OptionalInt.empty() : OptionalInt.of(cards.ordinal(rank()));
  }

  /** Names the nodes that have GPUs which the job sees and does not use. */
  public Optional<String> idleCards() {
    return cards.idleCards();
  }

  /** A warning with the numbers, if the nodes differ in size or their ranks are interleaved. */
  public Optional<String> irregularNodes() {
    return nodes().irregularity();
  }

  private Nodes nodes() {
    return new Nodes(nodeNames());
  }

  /**
   * Gives every rank's short text to all, in rank order, without a device. All ranks call this
   * together.
   *
   * @param what completes "waiting for"
   */
  public List<String> share(String what, String text) {
    return client.map(open -> open.share(what, text)).orElse(List.of(text));
  }

  private static void requireSame(String name, List<String> values) {
    for (int rank = 1; rank < values.size(); rank++) {
      if (!values.get(rank).equals(values.getFirst())) {
        throw new BadInputException(
            "the ranks differ in their %s: rank 0 has %s where rank %d has %s. Give every rank the same"
                .formatted(name, values.getFirst(), rank, values.get(rank)));
      }
    }
  }

  /**
   * This rank's device and communicator, which the first call opens. All ranks call this together.
   *
   * @param timeout the longest wait for a peer from now on
   * @throws BadInputException if a GPU is already open with other settings
   */
  public RankLocation location(GpuSettings wanted, Duration timeout) {
    if (closed) {
      throw new BadInputException("this rank is closed: make its engines before closing it");
    }
    client.ifPresent(open -> open.limitWaitsTo(timeout));
    if (location == null) {
      settings = wanted;
      location = open(timeout);
    } else if (backend.isPresent() && !wanted.equals(settings)) {
      throw new BadInputException(
          "this config has %s, but the process opened its GPU with %s, and cannot change that: give all engines of a process the same"
              .formatted(wanted, settings));
    }
    return location;
  }

  /** The location as it is, or with the default settings if it is not open. */
  public RankLocation location() {
    return location(settings, client.map(ControlClient::timeout).orElse(firstTimeout));
  }

  private RankLocation open(Duration timeout) {
    Device device = null;
    try {
      device = backend.isEmpty() ? openCpu() : openGpu(backend.get(), timeout);
      return new RankLocation(device, connect(device), nodes().ranksPerNode(), cores());
    } catch (RuntimeException e) {
      RuntimeException first = fail(e);
      if (device != null) {
        device.close();
      }
      throw first;
    }
  }

  private double cores() {
    return (double) Runtime.getRuntime().availableProcessors()
        / rankInfos.get(rank()).coreSharers(rankInfos);
  }

  private Device openCpu() {
    Device device = new CpuDevice(Math.max(1, (int) cores()));
    return Boolean.getBoolean(CpuRanks.CHECK_PROPERTY) ? new RaceChecker(device) : device;
  }

  private Device openGpu(GpuBackend gpus, Duration timeout) {
    requireSame("GPU settings", share("the ranks' GPU settings", settings.toString()));
    NcclVariables.requireSame(share("NCCL's variables", NcclVariables.of(launch.environment())));
    Optional<String> shortage = cards.shortage();
    if (shortage.isPresent() && !launch.variable(GpuBackend.SHARE_GPU).equals("1")) {
      throw new BadInputException(shortage.get());
    }
    if (rank() == 0) {
      // With --ranks, the user has chosen how many cards to use.
      idleCards()
          .ifPresent(
              launch.launcher() == LaunchEnvironment.Launcher.ZERO4J ? LOG::info : LOG::warn);
    }
    int ranksPerNode = nodes().ranksPerNode();
    return gpus.open(
        new GpuBackend.Options(
            cards.ordinal(rank()),
            settings.allowTf32(),
            timeout,
            settings.ncclEnvironment(),
            settings.ncclFeatures(),
            ranksPerNode < size() ? OptionalInt.of(ranksPerNode) : OptionalInt.empty()));
  }

  private Communicator connect(Device device) {
    if (client.isEmpty()) {
      return new SilentCommunicator(Group.world(0, 1));
    }
    if (backend.isEmpty()) {
      return MpiCommunicator.world(Group.world(rank(), size()), client.get());
    }
    GpuBackend gpus = backend.get();
    gpus.tie(device, client.get());
    String id = rank() == 0 ? HexFormat.of().formatHex(gpus.newJobId(device)) : "";
    return gpus.connect(
        device, HexFormat.of().parseHex(share("NCCL's id", id).getFirst()), rank(), size());
  }

  /** Ends the job on all ranks, and returns its first failure for the caller to throw. */
  public RuntimeException fail(Throwable cause) {
    Optional<RunFailedException> first = client.map(open -> open.fail(cause));
    if (location != null) {
      location.world().abort(cause);
    }
    if (first.isEmpty()) {
      return cause instanceof RuntimeException unchecked
          ? unchecked
          : new RunFailedException(cause.toString(), cause);
    }
    String diagnosis = String.valueOf(first.get().getMessage());
    if (cause instanceof RuntimeException own
        && diagnosis.equals(client.get().blame(own.toString()))) {
      return own; // Nobody put it into words, so its stack trace is what helps.
    }
    return client.get().wasRefused() ? new BadInputException(diagnosis, cause) : first.get();
  }

  /** Waits for the other ranks to finish, unless the job has failed, and frees the device. */
  @Override
  public void close() {
    if (closed) {
      return;
    }
    closed = true;
    try (Closer all = new Closer()) {
      client.ifPresent(open -> all.add(open::close));
      if (location != null) {
        all.add(location::close);
      }
      client.filter(open -> !open.hasFailed()).ifPresent(ControlClient::leave);
    }
  }
}
