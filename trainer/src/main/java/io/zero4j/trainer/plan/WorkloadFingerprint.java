package io.zero4j.trainer.plan;

import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.mesh.Mesh;
import io.zero4j.trainer.output.Table;
import io.zero4j.trainer.plan.time.CollectiveShape;
import io.zero4j.trainer.plan.time.Network;
import io.zero4j.trainer.plan.time.StepProfile;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;

/**
 * The fingerprint of a step's communication.
 *
 * @param measured whether the step is a run's, and not a prediction
 */
public record WorkloadFingerprint(StepProfile step, Network network, Mesh mesh, boolean measured) {
  /** The calls of one kind, or of one class of sizes. */
  private record Tally(long calls, long bytes) {
    Tally plus(Tally other) {
      return new Tally(calls + other.calls, bytes + other.bytes);
    }
  }

  private long calls() {
    return step.calls().values().stream().mapToLong(Long::longValue).sum();
  }

  /** The share of the time in collectives that other work hides. */
  double overlap() {
    double all = step.communication();
    return all == 0 ? 0 : Math.max(0, 1 - step.seconds(StepProfile.Part.COMMUNICATION) / all);
  }

  /** The share of the step for which the collectives' bytes would fill their slowest links. */
  double linkUse() {
    return sum(network::wireSeconds) / step.seconds();
  }

  /** A figure of each call, added up over the step. */
  double sum(ToDoubleFunction<CollectiveShape> figure) {
    return step.calls().entrySet().stream()
        .mapToDouble(each -> each.getValue() * figure.applyAsDouble(each.getKey()))
        .sum();
  }

  private <K extends Comparable<K>> Map<K, Tally> tally(Function<CollectiveShape, K> key) {
    Map<K, Tally> tallies = new TreeMap<>();
    step.calls()
        .forEach(
            (call, count) ->
                tallies.merge(
                    key.apply(call), new Tally(count, count * call.bytes()), Tally::plus));
    return tallies;
  }

  /** The power of two at or below the call's size. */
  private static long sizeClass(CollectiveShape call) {
    return Long.highestOneBit(call.bytes());
  }

  /** JSON values by name. */
  public Map<String, Object> report() {
    Map<String, Object> report = new LinkedHashMap<>();
    report.put("source", measured ? "measured" : "predicted");
    report.put("collectives", tally(call -> call.kind().toString()));
    report.put("axes", AxisTraffic.report(AxisTraffic.of(step, mesh, network.ranksPerNode())));
    report.put("sizes_from_bytes", tally(WorkloadFingerprint::sizeClass));
    report.put("calls_per_second", calls() / step.seconds());
    report.put("overlap", overlap());
    report.put("link_use", linkUse());
    return report;
  }

  public String text() {
    if (calls() == 0) {
      return "A step has no collectives.\n";
    }
    Table table =
        new Table((measured ? "Measured" : "Planned") + " collectives of a step", "calls", "bytes");
    tally(CollectiveShape::kind)
        .forEach((kind, all) -> table.row("  " + kind, all.calls(), Sizes.format(all.bytes())));
    if (!mesh.isPlain()) {
      tally(call -> mesh.axesOf(call.group()))
          .forEach(
              (axes, all) -> table.row("  along " + axes, all.calls(), Sizes.format(all.bytes())));
    }
    tally(WorkloadFingerprint::sizeClass)
        .forEach(
            (size, all) ->
                table.row("  from " + Sizes.format(size), all.calls(), Sizes.format(all.bytes())));
    return table
        + String.format(
            Locale.ROOT,
            "%s: %,.0f calls a second, with %s of their time hidden. The links of %s would be full for %s of the step.%n",
            measured ? "Measured" : "Predicted",
            calls() / step.seconds(),
            Table.percent(overlap()),
            network.cluster().name(),
            Table.percent(linkUse()));
  }
}
