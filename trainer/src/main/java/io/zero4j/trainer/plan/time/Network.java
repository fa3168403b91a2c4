package io.zero4j.trainer.plan.time;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;

/**
 * The cost of collectives: a latency for each hop of the algorithm, and the bytes over the slowest
 * link. Like NCCL, it takes the fastest algorithm and protocol for each call.
 */
public record Network(Cluster cluster, int ranksPerNode) {
  /** A tree does not keep every link busy as a ring does. */
  private static final double TREE_EFFICIENCY = 0.75;

  /** NCCL gives a small message fewer channels, and so fewer SMs. */
  private static final long LEAST_BYTES_PER_SM = 32 << 10;

  /** How data travels among the members. */
  public enum Algorithm {
    /** From neighbour to neighbour; in an all-to-all, to one peer after another. */
    RING,
    /** Along a chain in each node, and in doubling steps between nodes. */
    TREE
  }

  /** How NCCL tells a receiver that data has come. */
  public enum Protocol {
    LL("LL", 1e-6, 0.5),
    LL128("LL128", 2e-6, 0.95),
    SIMPLE("Simple", 6e-6, 1);

    private final String spelling;
    private final double hopSeconds;
    private final double efficiency;

    Protocol(String spelling, double hopSeconds, double efficiency) {
      this.spelling = spelling;
      this.hopSeconds = hopSeconds;
      this.efficiency = efficiency;
    }

    @Override
    public String toString() {
      return spelling;
    }
  }

  /** One way to run a collective. On the CPU the protocol means nothing. */
  public record Route(Algorithm algorithm, Protocol protocol) {}

  /**
   * What a config leaves to the library.
   *
   * @param multiprocessors the most SMs, or {@link Communicator#NO_BUDGET}
   */
  public record Limits(
      Optional<Algorithm> algorithm, Optional<Protocol> protocol, int multiprocessors) {
    public static final Limits NONE =
        new Limits(Optional.empty(), Optional.empty(), Communicator.NO_BUDGET);
  }

  /** The seconds that a call takes alone. */
  public double seconds(CollectiveShape call, Limits limits) {
    return cost(call, limits).seconds();
  }

  /** The fastest route that the limits allow. */
  public Route route(CollectiveShape call, Limits limits) {
    List<Route> routes = new ArrayList<>();
    for (Algorithm algorithm : limits.algorithm().map(List::of).orElse(algorithms(call))) {
      for (Protocol protocol : limits.protocol().map(List::of).orElse(protocols(call))) {
        routes.add(new Route(algorithm, protocol));
      }
    }
    return Collections.min(
        routes,
        Comparator.comparingDouble(route -> cost(call, route, limits.multiprocessors()).seconds()));
  }

  /** The seconds for which a call fills its slowest link. */
  public double wireSeconds(CollectiveShape call) {
    return Math.max(insideSeconds(call), betweenSeconds(call));
  }

  /** The SMs that NCCL takes for a call when it has no budget. */
  public int multiprocessors(CollectiveShape call) {
    double filling = call.busBytes() / wireSeconds(call) / cluster.get(Figure.BANDWIDTH_PER_SM);
    return (int)
        Math.clamp(
            Math.ceil(Math.min(filling, call.busBytes() / LEAST_BYTES_PER_SM)),
            1,
            Math.max(1, cluster.get(Figure.MULTIPROCESSORS) / 4));
  }

  Cost cost(CollectiveShape call, Limits limits) {
    return cost(call, route(call, limits), limits.multiprocessors());
  }

  /** NCCL has a tree for the all-reduce, and for gathers and scatters with one rank a node. */
  private List<Algorithm> algorithms(CollectiveShape call) {
    boolean hasTree =
        switch (call.kind()) {
          case ALL_REDUCE -> true;
          case ALL_GATHER, REDUCE_SCATTER -> nodes(call) == call.group().size();
          case ALL_TO_ALL, BROADCAST -> false;
        };
    return hasTree || !cluster.isGpu() ? List.of(Algorithm.values()) : List.of(Algorithm.RING);
  }

  private List<Protocol> protocols(CollectiveShape call) {
    if (!cluster.isGpu()) {
      return List.of(Protocol.SIMPLE);
    }
    return call.kind() == Transfer.Kind.ALL_TO_ALL
        ? List.of(Protocol.LL, Protocol.SIMPLE)
        : List.of(Protocol.values());
  }

  private Cost cost(CollectiveShape call, Route route, int budget) {
    double latency = latency(call, route);
    double busy = wireSeconds(call) * detour(call, route.algorithm());
    boolean crosses = betweenSeconds(call) > insideSeconds(call);
    if (!cluster.isGpu()) {
      // Inside a node, a rank's own core does the copying and adding.
      return crosses
          ? new Cost(latency, busy, Cost.Resource.BETWEEN_NODES, 0)
          : new Cost(0, latency + busy, Cost.Resource.PROCESSOR, 0);
    }
    int multiprocessors = multiprocessors(call);
    if (budget != Communicator.NO_BUDGET && budget < multiprocessors) {
      multiprocessors = budget;
      busy = Math.max(busy, call.busBytes() / (budget * cluster.get(Figure.BANDWIDTH_PER_SM)));
    }
    return new Cost(
        latency,
        busy / route.protocol().efficiency,
        crosses ? Cost.Resource.BETWEEN_NODES : Cost.Resource.INSIDE_NODE,
        multiprocessors);
  }

  private double latency(CollectiveShape call, Route route) {
    int members = call.group().size();
    int nodes = nodes(call);
    int inNode = members / nodes;
    int insideHops;
    int betweenHops;
    if (route.algorithm() == Algorithm.TREE) {
      insideHops = inNode - 1;
      betweenHops = doublings(nodes);
    } else {
      betweenHops = call.kind() == Transfer.Kind.ALL_TO_ALL ? members - inNode : nodes - 1;
      insideHops = members - 1 - betweenHops;
    }
    double hop = cluster.isGpu() ? route.protocol().hopSeconds : 0;
    double once =
        insideHops * (hop + cluster.get(Figure.INSIDE_LATENCY, call.kind()))
            + betweenHops * (hop + cluster.get(Figure.BETWEEN_LATENCY, call.kind()));
    return call.kind() == Transfer.Kind.ALL_REDUCE ? 2 * once : once;
  }

  /** How much longer than a ring an algorithm holds the links. */
  private double detour(CollectiveShape call, Algorithm algorithm) {
    if (algorithm == Algorithm.RING) {
      return 1;
    }
    // In a tree's all-to-all, each step forwards half of the array.
    double forwarded =
        call.kind() == Transfer.Kind.ALL_TO_ALL ? doublings(call.group().size()) / 2.0 : 1;
    return Math.max(1, forwarded) / TREE_EFFICIENCY;
  }

  private double insideSeconds(CollectiveShape call) {
    int inNode = call.group().size() / nodes(call);
    double bytes =
        call.kind() == Transfer.Kind.ALL_TO_ALL
            ? (double) call.bytes() * (inNode - 1) / call.group().size()
            : inNode > 1 ? call.busBytes() : 0;
    return bytes / cluster.get(Figure.INSIDE_BANDWIDTH, call.kind());
  }

  /** A node's members run a ring each, over their own adapters, and so share its bytes. */
  private double betweenSeconds(CollectiveShape call) {
    int nodes = nodes(call);
    double bytes =
        call.kind() == Transfer.Kind.ALL_TO_ALL
            ? call.bytes() * call.kind().busFactor(nodes)
            : nodes > 1 ? call.busBytes() * nodes / call.group().size() : 0;
    return bytes
        * cluster.get(Figure.OVERSUBSCRIPTION)
        / cluster.get(Figure.BETWEEN_BANDWIDTH, call.kind());
  }

  private int nodes(CollectiveShape call) {
    return call.group().nodes(ranksPerNode);
  }

  private static int doublings(int count) {
    return Integer.SIZE - Integer.numberOfLeadingZeros(count - 1);
  }
}
