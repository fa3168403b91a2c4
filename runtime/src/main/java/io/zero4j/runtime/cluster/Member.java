package io.zero4j.runtime.cluster;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.check.RaceChecker;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.Site;
import io.zero4j.runtime.mpi.MpiCommunicator;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collections;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * This process as one rank of a job. Joining only finds the other ranks. The device and the
 * communicator are opened afterwards, because NCCL reads its settings once, and a library's caller
 * gives its config later.
 */
public final class Member implements AutoCloseable {
  /** What is fixed for the life of a process once its GPU is open. */
  public record GpuSettings(boolean allowTf32, Map<String, String> ncclEnvironment) {
    public static final GpuSettings DEFAULT = new GpuSettings(false, Map.of());

    @Override
    public String toString() {
      return "runtime.allow_tf32 "
          + allowTf32
          + " and NCCL settings "
          + new TreeMap<>(ncclEnvironment);
    }
  }

  /**
   * What a rank tells the others when it joins.
   *
   * @param processors names the cores or cards that its process may use
   */
  private record Seat(String node, String device, String processors) {
    static Seat parse(String text) {
      String[] parts = text.split("\n", 3);
      return new Seat(parts[0], parts[1], parts[2]);
    }

    String text() {
      return String.join("\n", node, device, processors);
    }
  }

  private final Launch launch;
  private final Optional<GpuBackend> backend;
  private final Optional<Line> line;
  private final List<Seat> seats;
  private final Duration firstTimeout;
  private final StopPoint stopPoint;
  private @Nullable Site site;
  private GpuSettings settings = GpuSettings.DEFAULT;
  private boolean closed;

  private Member(
      Launch launch, Optional<GpuBackend> backend, Optional<Line> line, Duration timeout) {
    this.launch = launch;
    this.backend = backend;
    this.line = line;
    this.firstTimeout = timeout;
    this.stopPoint = line.map(Line::stopPoint).orElseGet(StopPoint::new);
    this.seats =
        share("all " + size() + " ranks to join", ownSeat().text()).stream()
            .map(Seat::parse)
            .toList();
    requireSame("device", seats.stream().map(Seat::device).toList());
  }

  /**
   * Waits for all ranks of the job.
   *
   * @param backend empty for the CPU
   */
  public static Member join(Launch launch, Optional<GpuBackend> backend, Duration timeout) {
    if (launch.size() == 1) {
      return new Member(launch, backend, Optional.empty(), timeout);
    }
    if (backend.isEmpty() && !launch.launcher().startsMpi()) {
      throw new BadInputException(
          "CPU ranks in separate processes talk through Open MPI, which cannot run under %s: start them with Open MPI's mpirun or with srun, or as threads of one process"
              .formatted(launch.launcher()));
    }
    Line line = Line.connect(launch.venue(), launch.rank(), launch.size(), timeout);
    try {
      return new Member(launch, backend, Optional.of(line), timeout);
    } catch (RuntimeException e) {
      try (line) {
        line.fail(e);
        throw e;
      }
    }
  }

  private Seat ownSeat() {
    String host = firstLine("/proc/sys/kernel/hostname", "");
    String node = launch.node().isEmpty() ? host : host + " (node " + launch.node() + ")";
    if (backend.isEmpty()) {
      return new Seat(node, "cpu", firstLine("/proc/self/status", "Cpus_allowed_list"));
    }
    // Slurm may give each task a card of its own, and call every one of them 0.
    boolean ownCard =
        !launch.variable("SLURM_GPUS_PER_TASK").isEmpty()
            && launch.launcher() == Launch.Launcher.SRUN;
    return new Seat(
        node, "cuda", ownCard ? "task " + rank() : launch.variable("CUDA_VISIBLE_DEVICES"));
  }

  private static String firstLine(String file, String prefix) {
    try {
      return Files.readAllLines(Path.of(file)).stream()
          .filter(text -> text.startsWith(prefix))
          .findFirst()
          .orElse("");
    } catch (IOException e) {
      throw new RunFailedException("cannot read " + file + ": " + e, e);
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
        seats.stream().filter(seat -> seat.node().equals(seats.get(rank()).node())).count();
  }

  /** How many ranks, this one included, may use the same cores or cards. */
  public int sharers() {
    return Collections.frequency(seats, seats.get(rank()));
  }

  /** The number of this rank's card among those that the process sees; empty on the CPU. */
  public OptionalInt card() {
    return backend.isEmpty()
        ? OptionalInt.empty()
        : OptionalInt.of(turn() % Math.max(1, backend.get().gpuCount()));
  }

  /** This rank's number among those that see the same cards. */
  private int turn() {
    int counted = Collections.frequency(seats.subList(0, rank()), seats.get(rank()));
    boolean seesAll =
        sharers() == ranksOnNode() && (sharers() > 1 || backend.orElseThrow().gpuCount() > 1);
    return seesAll ? launch.localRank().orElse(counted) : counted;
  }

  /** A warning with the numbers, if the nodes differ in size or their ranks are interleaved. */
  public Optional<String> irregularNodes() {
    return nodes().irregularity();
  }

  private Nodes nodes() {
    return new Nodes(seats.stream().map(Seat::node).toList());
  }

  /**
   * Gives every rank's short text to all, in rank order, without a device. All ranks call this
   * together.
   *
   * @param what completes "waiting for"
   */
  public List<String> share(String what, String text) {
    return line.map(open -> open.share(what, text)).orElse(List.of(text));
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
  public Site site(GpuSettings wanted, Duration timeout) {
    if (closed) {
      throw new BadInputException("this rank is closed: make its engines before closing it");
    }
    line.ifPresent(open -> open.limitWaitsTo(timeout));
    if (site == null) {
      settings = wanted;
      site = open(timeout);
    } else if (backend.isPresent() && !wanted.equals(settings)) {
      throw new BadInputException(
          "this config has %s, but the process opened its GPU with %s, and cannot change that: give all engines of a process the same"
              .formatted(wanted, settings));
    }
    return site;
  }

  /** The site as it is, or with the default settings if it is not open. */
  public Site site() {
    return site(settings, line.map(Line::timeout).orElse(firstTimeout));
  }

  private Site open(Duration timeout) {
    Device device = null;
    try {
      device = backend.isEmpty() ? openCpu() : openGpu(backend.get(), timeout);
      return new Site(device, connect(device), nodes().ranksPerNode());
    } catch (RuntimeException e) {
      RuntimeException first = fail(e);
      if (device != null) {
        device.close();
      }
      throw first;
    }
  }

  private Device openCpu() {
    Device device =
        new CpuDevice(Math.max(1, Runtime.getRuntime().availableProcessors() / sharers()));
    return Boolean.getBoolean(CpuRanks.CHECK_PROPERTY) ? new RaceChecker(device) : device;
  }

  private Device openGpu(GpuBackend gpus, Duration timeout) {
    requireSame("GPU settings", share("the ranks' GPU settings", settings.toString()));
    return gpus.open(
        new GpuBackend.Options(turn(), settings.allowTf32(), timeout, settings.ncclEnvironment()));
  }

  private Communicator connect(Device device) {
    if (line.isEmpty()) {
      return new SilentCommunicator(Group.world(0, 1));
    }
    if (backend.isEmpty()) {
      return MpiCommunicator.world(Group.world(rank(), size()), line.get());
    }
    GpuBackend gpus = backend.get();
    gpus.tie(device, line.get());
    String id = rank() == 0 ? HexFormat.of().formatHex(gpus.newJobId(device)) : "";
    return gpus.connect(
        device, HexFormat.of().parseHex(share("NCCL's id", id).getFirst()), rank(), size());
  }

  /** Ends the job on all ranks, and returns its first failure for the caller to throw. */
  public RuntimeException fail(Throwable cause) {
    Optional<RunFailedException> first = line.map(open -> open.fail(cause));
    if (site != null) {
      site.world().abort(cause);
    }
    if (first.isEmpty()) {
      return cause instanceof RuntimeException unchecked
          ? unchecked
          : new RunFailedException(cause.toString(), cause);
    }
    String verdict = String.valueOf(first.get().getMessage());
    if (cause instanceof RuntimeException own && verdict.equals(line.get().blame(own.toString()))) {
      return own; // Nobody put it into words, so its stack trace is what helps.
    }
    return line.get().wasRefused() ? new BadInputException(verdict, cause) : first.get();
  }

  /** Waits for the other ranks to finish, unless the job has failed, and frees the device. */
  @Override
  public void close() {
    if (closed) {
      return;
    }
    closed = true;
    try (Closer all = new Closer()) {
      line.ifPresent(open -> all.add(open::close));
      if (site != null) {
        all.add(site::close);
      }
      line.filter(open -> !open.hasFailed()).ifPresent(Line::leave);
    }
  }
}
