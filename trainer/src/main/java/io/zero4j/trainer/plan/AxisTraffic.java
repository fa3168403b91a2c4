package io.zero4j.trainer.plan;

import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.mesh.Mesh;
import io.zero4j.trainer.output.Table;
import io.zero4j.trainer.plan.time.StepProfile;
import java.util.Map;
import java.util.TreeMap;

/**
 * What a rank sends in a step along some axes of the mesh.
 *
 * @param crossesNodes whether those ranks lie on several nodes
 */
record AxisTraffic(long calls, long sentBytes, boolean crossesNodes) {
  /** A step's collectives by the axes that they span. */
  static Map<String, AxisTraffic> of(StepProfile step, Mesh mesh, int ranksPerNode) {
    Map<String, AxisTraffic> axes = new TreeMap<>();
    step.calls()
        .forEach(
            (call, count) ->
                axes.merge(
                    mesh.axesOf(call.group()),
                    new AxisTraffic(
                        count,
                        count * Math.round(call.busBytes()),
                        call.group().nodes(ranksPerNode) > 1),
                    AxisTraffic::plus));
    return axes;
  }

  private AxisTraffic plus(AxisTraffic other) {
    return new AxisTraffic(
        calls + other.calls, sentBytes + other.sentBytes, crossesNodes || other.crossesNodes);
  }

  /** JSON values by name. */
  static Map<String, Object> report(Map<String, AxisTraffic> axes) {
    Map<String, Object> report = new TreeMap<>();
    axes.forEach(
        (name, each) ->
            report.put(
                name,
                new TreeMap<>(
                    Map.of(
                        "calls", each.calls,
                        "sent_bytes", each.sentBytes,
                        "crosses_nodes", each.crossesNodes))));
    return report;
  }

  static String text(Map<String, AxisTraffic> axes) {
    Table table = new Table("Sent along the axes", "calls", "by a rank", "links");
    axes.forEach(
        (name, each) ->
            table.row(
                "  " + name,
                each.calls,
                Sizes.format(each.sentBytes),
                each.crossesNodes ? "between nodes" : "in a node"));
    return table.toString();
  }
}
