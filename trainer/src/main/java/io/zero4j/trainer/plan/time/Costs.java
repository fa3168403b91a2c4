package io.zero4j.trainer.plan.time;

import io.zero4j.prefetch.SmBudget;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * Prices the ops of one job on one cluster.
 *
 * @param slowdown of matrix work in the job's precision, against 16 bits
 * @param limits for each kind of collective; empty if communication is taken to be free
 */
record Costs(Network network, double slowdown, Map<Transfer.Kind, Network.Limits> limits) {
  private static final double TF32_SLOWDOWN = 2;

  /** The figure that gives the rate of each kind of work, collectives aside. */
  static final Map<OpWork.Kind, Figure> RATES =
      Map.of(
          OpWork.Kind.MATRIX, Figure.MATRIX,
          OpWork.Kind.ATTENTION, Figure.ATTENTION,
          OpWork.Kind.ELEMENTWISE, Figure.ELEMENTWISE,
          OpWork.Kind.UPDATE, Figure.UPDATE,
          OpWork.Kind.COPY_IN, Figure.PCIE_BANDWIDTH,
          OpWork.Kind.COPY_OUT, Figure.PCIE_BANDWIDTH,
          OpWork.Kind.HOST, Figure.HOST_UPDATE,
          OpWork.Kind.DISK_READ, Figure.DISK_READ,
          OpWork.Kind.DISK_WRITE, Figure.DISK_WRITE);

  static Costs of(TrainingJob job, Network network, SmBudget.Fixed budget) {
    double inFp32 = network.cluster().get(Figure.FP32_SLOWDOWN);
    double slowdown =
        job.type() != DataType.FP32
            ? 1
            : job.resolved().allowTf32() ? Math.min(inFp32, TF32_SLOWDOWN) : inFp32;
    Map<String, String> nccl = job.context().gpu() ? job.resolved().ncclEnvironment() : Map.of();
    Map<Transfer.Kind, Network.Limits> limits = new EnumMap<>(Transfer.Kind.class);
    for (Transfer.Kind kind : Transfer.Kind.values()) {
      int own = kind == Transfer.Kind.ALL_GATHER ? budget.gather() : budget.reduce();
      limits.put(kind, limits(nccl, kind, own));
    }
    return new Costs(network, slowdown, limits);
  }

  /** Algorithms that run in the switches have no model, and are left to the fastest that has. */
  private static Network.Limits limits(Map<String, String> nccl, Transfer.Kind kind, int budget) {
    List<String> chosen = List.of(nccl.getOrDefault("NCCL_ALGO", "").split(";", -1));
    String prefix = kind.toString().replace("_", "") + ":";
    Optional<Network.Algorithm> algorithm = Optional.empty();
    if (chosen.contains(prefix + "ring")) {
      algorithm = Optional.of(Network.Algorithm.RING);
    } else if (chosen.contains(prefix + "tree") || chosen.contains(prefix + "pat")) {
      algorithm = Optional.of(Network.Algorithm.TREE);
    }
    Optional<Network.Protocol> protocol =
        Arrays.stream(Network.Protocol.values())
            .filter(each -> each.toString().equalsIgnoreCase(nccl.get("NCCL_PROTO")))
            .findFirst();
    int channels = Integer.parseInt(nccl.getOrDefault("NCCL_MAX_NCHANNELS", "0"));
    int most =
        IntStream.of(budget, channels)
            .filter(limit -> limit != Communicator.NO_BUDGET)
            .min()
            .orElse(Communicator.NO_BUDGET);
    return new Network.Limits(algorithm, protocol, most);
  }

  Costs withFreeCommunication() {
    return new Costs(network, slowdown, Map.of());
  }

  Cluster cluster() {
    return network.cluster();
  }

  Cost of(OpWork work) {
    if (work.call().isPresent()) {
      Network.Limits own = limits.get(work.call().get().kind());
      return own == null ? Cost.waiting(0) : network.cost(work.call().get(), own);
    }
    double busy = work.amount() / cluster().get(Objects.requireNonNull(RATES.get(work.kind())));
    // A node's ranks do the same at the same time, on one host and one disk.
    double shared = busy * network.ranksPerNode();
    return switch (work.kind()) {
      case MATRIX, ATTENTION ->
          onProcessor(Math.max(busy * slowdown, work.bytes() / cluster().get(Figure.ELEMENTWISE)));
      case ELEMENTWISE, UPDATE, COLLECTIVE -> onProcessor(busy);
      case COPY_IN -> copy(busy, Cost.Resource.PCIE_IN);
      case COPY_OUT -> copy(busy, Cost.Resource.PCIE_OUT);
      case HOST ->
          cluster().isGpu() ? new Cost(0, shared, Cost.Resource.HOST, 0) : onProcessor(busy);
      case DISK_READ, DISK_WRITE ->
          new Cost(cluster().get(Figure.DISK_LATENCY), shared, Cost.Resource.DISK, 0);
    };
  }

  private Cost onProcessor(double busy) {
    return new Cost(0, cluster().get(Figure.OP_OVERHEAD) + busy, Cost.Resource.PROCESSOR, 0);
  }

  private Cost copy(double busy, Cost.Resource direction) {
    return cluster().isGpu()
        ? new Cost(cluster().get(Figure.PCIE_LATENCY), busy, direction, 0)
        : onProcessor(busy);
  }
}
