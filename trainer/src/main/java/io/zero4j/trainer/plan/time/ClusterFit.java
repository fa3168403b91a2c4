package io.zero4j.trainer.plan.time;

import io.zero4j.runtime.comm.Transfer;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.function.DoubleUnaryOperator;
import java.util.function.Function;

/** Sets a cluster's figures so that the time model agrees with measurements. */
public final class ClusterFit {
  /** A kind of work that takes less of a step than this says too little about its rate. */
  private static final double LEAST_SHARE = 0.002;

  /** Smaller transfers measure their latency, and not their link. */
  private static final long LEAST_TRANSFER_BYTES = 4 << 20;

  private static final int SEARCH_ROUNDS = 60;

  /** A call that was timed alone. */
  public record Timed(CollectiveShape call, double seconds) {}

  private ClusterFit() {}

  /**
   * Fits the overhead of an op, and the rate of each kind of work that the traces hold enough of.
   * They should come from one rank, so that no ops ran at once, and on a GPU from 16-bit training.
   */
  public static Cluster ops(Cluster base, List<RunTrace> traces) {
    List<Span> spans = traces.stream().flatMap(trace -> trace.medianSpans().stream()).toList();
    double total = spans.stream().mapToDouble(Span::seconds).sum();
    double overhead =
        spans.stream()
            .filter(span -> span.work().kind().part != StepProfile.Part.OFFLOAD)
            .mapToDouble(Span::seconds)
            .min()
            .orElse(base.get(Figure.OP_OVERHEAD));
    Map<Figure, List<Span>> byRate = new EnumMap<>(Figure.class);
    for (Span span : spans) {
      OpWork work = span.work();
      Figure rate = Costs.RATES.get(work.kind());
      if (rate != null
          && (work.kind().part != StepProfile.Part.OFFLOAD
              || work.bytes() >= LEAST_TRANSFER_BYTES)) {
        byRate.computeIfAbsent(rate, _ -> new ArrayList<>()).add(span);
      }
    }
    Cluster fitted = base.with(Figure.OP_OVERHEAD, overhead);
    for (Map.Entry<Figure, List<Span>> kind : byRate.entrySet()) {
      double seconds =
          kind.getValue().stream().mapToDouble(span -> span.seconds() - overhead).sum();
      double amount = kind.getValue().stream().mapToDouble(span -> span.work().amount()).sum();
      if (seconds > LEAST_SHARE * total && amount > 0) {
        fitted = fitted.with(kind.getKey(), amount / seconds);
      }
    }
    return fitted;
  }

  /**
   * Lowers the device's rates until a step that is {@code predicted} takes the {@code measured}
   * seconds. Ranks wait for the slowest at each collective, which no op's own time shows.
   */
  public static Cluster pace(Cluster base, StepProfile predicted, double measured) {
    double working =
        predicted.seconds(StepProfile.Part.COMPUTE) + predicted.seconds(StepProfile.Part.UPDATE);
    double slowdown = Math.max(1, 1 + (measured - predicted.seconds()) / working);
    Cluster paced = base;
    for (Figure rate :
        List.of(Figure.MATRIX, Figure.ATTENTION, Figure.ELEMENTWISE, Figure.UPDATE)) {
      paced = paced.with(rate, base.get(rate) / slowdown);
    }
    return paced;
  }

  /**
   * Fits a bandwidth and a latency for each kind of collective: of the link between nodes if the
   * calls crossed it, and else of the link inside a node. It minimises the relative error.
   */
  public static Cluster links(Network base, List<Timed> calls) {
    Cluster fitted = base.cluster();
    for (Transfer.Kind kind : Transfer.Kind.values()) {
      List<Timed> own = calls.stream().filter(timed -> timed.call().kind() == kind).toList();
      if (!own.isEmpty()) {
        fitted = link(new Network(fitted, base.ranksPerNode()), own);
      }
    }
    return fitted;
  }

  private static Cluster link(Network base, List<Timed> calls) {
    CollectiveShape any = calls.getFirst().call();
    boolean crosses = any.group().nodes(base.ranksPerNode()) > 1;
    Figure bandwidth = crosses ? Figure.BETWEEN_BANDWIDTH : Figure.INSIDE_BANDWIDTH;
    Figure latency = crosses ? Figure.BETWEEN_LATENCY : Figure.INSIDE_LATENCY;
    Function<Double, Cluster> withBestLatency =
        rate -> {
          Cluster trial = base.cluster().with(bandwidth, any.kind(), rate);
          double best =
              minimise(
                  seconds -> error(trial.with(latency, any.kind(), seconds), base, calls), 1e-9, 1);
          return trial.with(latency, any.kind(), best);
        };
    // No link is slower than the fastest call that was seen on it, shared among a node's ranks.
    double seen =
        calls.stream()
            .mapToDouble(each -> each.call().busBytes() / each.seconds())
            .max()
            .orElseThrow();
    return withBestLatency.apply(
        minimise(
            rate -> error(withBestLatency.apply(rate), base, calls),
            seen / (10.0 * base.ranksPerNode()),
            seen * 10 * base.cluster().get(Figure.OVERSUBSCRIPTION)));
  }

  private static double error(Cluster trial, Network base, List<Timed> calls) {
    Network network = new Network(trial, base.ranksPerNode());
    return calls.stream()
        .mapToDouble(
            each -> Math.log(network.seconds(each.call(), Network.Limits.NONE) / each.seconds()))
        .map(log -> log * log)
        .sum();
  }

  /** Narrows down on the one minimum between two bounds, on a logarithmic scale. */
  private static double minimise(DoubleUnaryOperator error, double least, double most) {
    double low = Math.log(least);
    double high = Math.log(most);
    for (int round = 0; round < SEARCH_ROUNDS && high - low > 1e-3; round++) {
      double third = (high - low) / 3;
      if (error.applyAsDouble(Math.exp(low + third))
          <= error.applyAsDouble(Math.exp(high - third))) {
        high -= third;
      } else {
        low += third;
      }
    }
    return Math.exp((low + high) / 2);
  }
}
