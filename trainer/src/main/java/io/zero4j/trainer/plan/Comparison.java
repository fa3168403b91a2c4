package io.zero4j.trainer.plan;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.output.Table;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.time.StepProfile;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** The plans of one job in every {@link Mode}, side by side. */
public record Comparison(List<Row> rows) {
  /**
   * One mode.
   *
   * @param refusal why there is no plan; else empty
   */
  public record Row(Mode mode, Optional<Plan> plan, String refusal) {}

  public static Comparison of(TrainingJob job, Cluster cluster) {
    // A dry run opens no swap file, so any folder that exists will do.
    List<Mode> modes = Mode.all(job.ranks(), Plan.ranksPerNode(job, cluster), Path.of("."));
    return new Comparison(modes.parallelStream().map(mode -> row(mode, job, cluster)).toList());
  }

  private static Row row(Mode mode, TrainingJob job, Cluster cluster) {
    try {
      return new Row(
          mode, Optional.of(Plan.of(job.with(mode.settings(), job.ranks()), cluster)), "");
    } catch (BadInputException refused) {
      return new Row(
          mode, Optional.empty(), String.valueOf(refused.getMessage()).replaceAll("\\s+", " "));
    }
  }

  /** A JSON object for each mode. */
  public List<Map<String, Object>> report() {
    List<Map<String, Object>> reports = new ArrayList<>();
    for (Row row : rows) {
      Map<String, Object> report = new LinkedHashMap<>(Map.of("mode", row.mode().name()));
      report.put("settings", row.mode().settings());
      report.putAll(row.plan().map(Plan::report).orElse(Map.of("refused", row.refusal())));
      reports.add(report);
    }
    return reports;
  }

  public String text() {
    Table table =
        new Table(
            "Per rank",
            "device",
            "host",
            "disk",
            "sent",
            "out of a node",
            "step*",
            "exposed*",
            "fits");
    for (Row row : rows) {
      Plan plan = row.plan().orElse(null);
      if (plan == null) {
        table.row(row.mode().name(), row.refusal());
        continue;
      }
      table.row(
          row.mode().name(),
          Sizes.format(plan.footprint().deviceBytes()),
          Sizes.format(plan.footprint().hostBytes()),
          Sizes.format(plan.footprint().diskBytes()),
          Sizes.format(plan.traffic().perRankBytes()),
          Sizes.format(plan.traffic().crossNodeBytes()),
          Table.millis(plan.seconds()),
          (plan.prediction().isBoundByCommunication() ? "! " : "")
              + Table.percent(plan.prediction().step().exposedShare()),
          plan.shortfall().isEmpty() ? "yes" : "no");
    }
    return table
        + "* Predicted. Exposed is the share of a step spent waiting for collectives, with ! above "
        + Table.percent(StepProfile.MOST_EXPOSED)
        + ".\n"
        + withoutOverlap();
  }

  /** Else a stage would look slower than it need be. */
  private String withoutOverlap() {
    List<String> names =
        rows.stream()
            .filter(row -> row.plan().filter(Comparison::waitsNeedlessly).isPresent())
            .map(row -> row.mode().name())
            .toList();
    return names.isEmpty()
        ? ""
        : "zero_optimization.overlap_comm is off for: " + String.join("; ", names) + ".\n";
  }

  private static boolean waitsNeedlessly(Plan plan) {
    return plan.job().ranks() > 1 && !plan.job().resolved().prefetch().overlap();
  }
}
