package io.zero4j.trainer.plan;

import io.zero4j.prefetch.SmBudget;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.output.Table;
import io.zero4j.trainer.plan.cluster.Figure;
import io.zero4j.trainer.plan.time.CollectiveShape;
import io.zero4j.trainer.plan.time.Network;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/** A setting that a fingerprint speaks for, which only a run can confirm. */
public record Suggestion(String key, Object value, String reason) {
  private static final String ZERO = "zero_optimization.";

  /** A collective is large enough when it fills its link for this share of its time. */
  private static final double FULL = 0.8;

  /** A route is worth fixing when it is the fastest for this share of the collectives' time. */
  private static final double DOMINANT = 0.9;

  /** A budget leaves collectives this many times the SMs that their average rate needs. */
  private static final double HEADROOM = 2;

  /** What a job should try, less whatever the time model expects to be slower. */
  public static List<Suggestion> of(WorkloadFingerprint fingerprint, Plan plan) {
    if (fingerprint.step().calls().isEmpty()) {
      return List.of();
    }
    List<Suggestion> all = new ArrayList<>();
    overlap(fingerprint, plan).ifPresent(all::add);
    unitSize(fingerprint, plan).ifPresent(all::add);
    if (plan.cluster().isGpu()) {
      smBudget(fingerprint, plan).ifPresent(all::add);
      all.addAll(routes(fingerprint, plan));
    }
    return all.stream().filter(each -> each.isHarmless(plan)).toList();
  }

  /** The suggestions as settings. */
  public static Map<String, Object> settings(List<Suggestion> suggestions) {
    Map<String, Object> settings = new LinkedHashMap<>();
    suggestions.forEach(each -> settings.put(each.key, each.value));
    return settings;
  }

  private boolean isHarmless(Plan plan) {
    try {
      Plan changed = plan.with(Map.of(key, value));
      return changed.seconds() <= 1.005 * plan.seconds()
          && (changed.shortfall().isEmpty() || plan.shortfall().isPresent());
    } catch (BadInputException conflict) {
      return false;
    }
  }

  private static Optional<Suggestion> overlap(WorkloadFingerprint fingerprint, Plan plan) {
    String exposed = Table.percent(fingerprint.step().exposedShare());
    return plan.job().resolved().prefetch().overlap()
        ? Optional.empty()
        : Optional.of(
            new Suggestion(
                ZERO + "overlap_comm", true, exposed + " of the step waits for collectives"));
  }

  /** Units are merged up to the size at which latency no longer counts. */
  private static Optional<Suggestion> unitSize(WorkloadFingerprint fingerprint, Plan plan) {
    Network network = fingerprint.network();
    CollectiveShape typical =
        Collections.max(
                fingerprint.step().calls().entrySet(),
                Comparator.comparingDouble(each -> each.getValue() * alone(network, each.getKey())))
            .getKey();
    CollectiveShape full = typical;
    long modelBytes = plan.job().model().parameterCount() * plan.job().type().bytes();
    while (network.wireSeconds(full) < FULL * alone(network, full) && full.bytes() < modelBytes) {
      full = new CollectiveShape(full.kind(), 2 * full.bytes(), full.group());
    }
    Suggestion larger =
        new Suggestion(
            ZERO + "reduce_bucket_size",
            full.bytes() / plan.job().type().bytes(),
            "the typical %s of %s spends over %s of its time on latency"
                .formatted(typical.kind(), Sizes.format(typical.bytes()), Table.percent(1 - FULL)));
    // The engine merges only so far, whatever the limit.
    return full.equals(typical) || calls(plan.with(Map.of(larger.key, larger.value))) >= calls(plan)
        ? Optional.empty()
        : Optional.of(larger);
  }

  private static long calls(Plan plan) {
    return plan.prediction().step().calls().values().stream().mapToLong(Long::longValue).sum();
  }

  /** Collectives that are hidden anyway can give their SMs back to compute. */
  private static Optional<Suggestion> smBudget(WorkloadFingerprint fingerprint, Plan plan) {
    double needed =
        HEADROOM
            * fingerprint.sum(CollectiveShape::busBytes)
            / fingerprint.step().seconds()
            / plan.cluster().get(Figure.BANDWIDTH_PER_SM);
    int taken =
        fingerprint.step().calls().keySet().stream()
            .mapToInt(fingerprint.network()::multiprocessors)
            .max()
            .orElseThrow();
    if (!plan.job().resolved().prefetch().smBudget().equals(SmBudget.UNLIMITED)) {
      return Optional.empty();
    }
    String reason =
        "the links are used %s of the step, so collectives do not need %d SMs"
            .formatted(Table.percent(fingerprint.linkUse()), taken);
    return IntStream.iterate(2, budget -> budget < taken, budget -> 2 * budget)
        .filter(budget -> budget >= needed)
        .mapToObj(budget -> new Suggestion("runtime.sm_budget", budget, reason))
        .filter(each -> each.isHarmless(plan))
        .findFirst();
  }

  /** LL128 is left to NCCL, since forcing it on links that reorder writes corrupts data. */
  private static List<Suggestion> routes(WorkloadFingerprint fingerprint, Plan plan) {
    List<Suggestion> found = new ArrayList<>();
    Map<String, String> fixed = plan.job().resolved().ncclEnvironment();
    String reason =
        "it is the model's fastest for over "
            + Table.percent(DOMINANT)
            + " of the time in collectives";
    for (Network.Protocol protocol : List.of(Network.Protocol.LL, Network.Protocol.SIMPLE)) {
      if (!fixed.containsKey("NCCL_PROTO")
          && dominates(fingerprint, route -> route.protocol() == protocol)) {
        found.add(new Suggestion("runtime.nccl.protocol", protocol.toString(), reason));
      }
    }
    if (!fixed.containsKey("NCCL_ALGO")
        && dominates(fingerprint, route -> route.algorithm() == Network.Algorithm.TREE)) {
      boolean reduces =
          fingerprint.step().calls().keySet().stream()
              .anyMatch(call -> call.kind() == Transfer.Kind.ALL_REDUCE);
      found.add(new Suggestion("runtime.nccl.algorithm", reduces ? "Tree" : "PAT", reason));
    }
    return found;
  }

  private static boolean dominates(
      WorkloadFingerprint fingerprint, Predicate<Network.Route> wanted) {
    Network network = fingerprint.network();
    return fingerprint.sum(
            call ->
                wanted.test(network.route(call, Network.Limits.NONE)) ? alone(network, call) : 0)
        > DOMINANT * fingerprint.sum(call -> alone(network, call));
  }

  private static double alone(Network network, CollectiveShape call) {
    return network.seconds(call, Network.Limits.NONE);
  }
}
