package io.zero4j.benchmarks.calibration;

import io.zero4j.benchmarks.report.Machine;
import io.zero4j.benchmarks.report.Results;
import io.zero4j.benchmarks.report.TimingStatistics;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.output.JsonText;
import io.zero4j.trainer.output.Table;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import io.zero4j.trainer.plan.time.ClusterFit;
import io.zero4j.trainer.plan.time.CollectiveShape;
import io.zero4j.trainer.plan.time.Network;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** What rank 0 writes down of timed collectives: their rows, and the cluster that fits them. */
final class CollectiveResults {
  private final Path folder;
  private final RankLocation location;
  private final Results results;
  private final List<ClusterFit.Timed> timings = new ArrayList<>();

  CollectiveResults(Path folder, RankLocation location, DataType type) {
    this.folder = folder;
    this.location = location;
    results =
        new Results(
            folder,
            "collectives",
            Map.of(
                "device_name", location.device().description(),
                "ranks", location.world().size(),
                "ranks_per_node", location.ranksPerNode(),
                "type", type.toString()));
  }

  void add(CollectiveShape call, TimingStatistics seconds) {
    Map<String, Object> row = new LinkedHashMap<>();
    row.put("collective", call.kind().toString());
    row.put("bytes", call.bytes());
    seconds.addTo(row, "us", 1e6);
    row.put("algorithm_gb_per_second", call.bytes() / seconds.median() / 1e9);
    row.put("bus_gb_per_second", call.busBytes() / seconds.median() / 1e9);
    results.add(row);
    timings.add(new ClusterFit.Timed(call, seconds.median()));
  }

  /** Writes {@code base} with its links fitted as cluster.json, and returns a table for people. */
  String fit(Cluster base) {
    int ranksPerNode = location.ranksPerNode();
    Cluster fitted =
        ClusterFit.links(
            new Network(base.with(Figure.DEVICES_PER_NODE, ranksPerNode), ranksPerNode), timings);
    JsonText.save(folder.resolve("cluster.json"), fitted.json());
    return "%d ranks on %s, at a load of %s\n%sThe rows and the fitted cluster.json are in %s"
        .formatted(
            location.world().size(),
            location.device().description(),
            Machine.load(),
            table(new Network(fitted, ranksPerNode)),
            folder);
  }

  private Table table(Network fitted) {
    Table table =
        new Table("Collective", "size", "time", "algorithm GB/s", "bus GB/s", "fitted time");
    timings.sort(
        Comparator.comparing((ClusterFit.Timed each) -> each.call().kind())
            .thenComparingLong(each -> each.call().bytes()));
    for (ClusterFit.Timed timed : timings) {
      CollectiveShape call = timed.call();
      table.row(
          call.kind(),
          Sizes.format(call.bytes()),
          Table.millis(timed.seconds()),
          String.format(Locale.ROOT, "%.3f", call.bytes() / timed.seconds() / 1e9),
          String.format(Locale.ROOT, "%.3f", call.busBytes() / timed.seconds() / 1e9),
          Table.millis(fitted.seconds(call, Network.Limits.NONE)));
    }
    return table;
  }
}
