package io.zero4j.benchmarks.report;

import static io.zero4j.benchmarks.report.ReportSection.count;
import static io.zero4j.benchmarks.report.ReportSection.decimal;
import static io.zero4j.benchmarks.report.ReportSection.number;
import static io.zero4j.benchmarks.report.ReportSection.rows;
import static io.zero4j.benchmarks.report.ReportSection.size;
import static io.zero4j.benchmarks.report.ReportSection.text;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.trainer.chart.Axis;
import io.zero4j.trainer.chart.Chart;
import io.zero4j.trainer.chart.Marker;
import io.zero4j.trainer.chart.Markup;
import io.zero4j.trainer.chart.Point;
import io.zero4j.trainer.chart.Series;
import io.zero4j.trainer.chart.Series.Style;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.DoubleStream;

/** Step time by part, bandwidth by size, and predicted scaling. */
final class SpeedCharts {
  private static final List<String> PHASES =
      List.of("phase_forward_ms", "phase_backward_ms", "phase_step_ms");
  private static final List<String> PHASE_NAMES = List.of("forward", "backward", "end of the step");
  private static final List<Style> LINES = List.of(Style.SOLID, Style.DASHED, Style.DOTTED);
  private static final int HEIGHT = 300;

  private SpeedCharts() {}

  static Optional<Markup> stepTime(JsonNode sweep) {
    // The axis runs upwards, and the first run belongs at the top.
    List<JsonNode> runs = where(rows(sweep), "status", "ok").reversed();
    if (runs.isEmpty()) {
      return Optional.empty();
    }
    Chart chart =
        new Chart(
            "Step time by part",
            "",
            Axis.linear("ms", fromZero(runs, "step_ms")),
            Axis.categories("", runs.stream().map(row -> text(row, "point")).toList()),
            24 * runs.size());
    for (int i = 0; i < PHASES.size(); i++) {
      chart.add(
          PHASE_NAMES.get(i), Series.color(i), Style.BARS, part(runs, PHASES.get(i), Marker.NONE));
    }
    chart.add(
        "exposed communication",
        Series.BLACK,
        Style.SCATTER,
        part(runs, "exposed_communication_ms", Marker.DIAMOND));
    return Optional.of(
        ReportSection.of(
            "step-time",
            chart,
            "The median of %s timed steps, divided in the shares that rank 0's timers measured. The update runs inside forward, and the waits for collectives lie inside all three."
                .formatted(count(runs.getFirst(), "timings"))));
  }

  /** A run's own timers also count its warm-up, so they give only the shares of the timed step. */
  private static List<Point> part(List<JsonNode> runs, String key, Marker marker) {
    List<Point> points = new ArrayList<>();
    for (JsonNode row : runs) {
      double whole = PHASES.stream().mapToDouble(phase -> number(row, phase)).sum();
      double millis = number(row, "step_ms") * number(row, key) / whole;
      points.add(new Point(millis, points.size(), marker, decimal(millis, 2) + " ms"));
    }
    return points;
  }

  static Optional<Markup> bandwidth(JsonNode table) {
    String key = "bus_gb_per_second";
    List<JsonNode> rows = sortedBy(table, "bytes");
    List<String> sizes = rows.stream().map(row -> size(row, "bytes")).distinct().toList();
    Chart chart =
        new Chart(
            "Bandwidth by size",
            "Measured on %s ranks in %s.".formatted(count(table, "ranks"), text(table, "type")),
            Axis.categories("size of the whole array", sizes),
            Axis.linear("bus bandwidth (GB/s)", fromZero(rows, key)),
            HEIGHT);
    List<String> collectives = distinct(rows, "collective");
    for (String collective : collectives) {
      List<Point> line = new ArrayList<>();
      for (JsonNode row : where(rows, "collective", collective)) {
        double speed = number(row, key);
        line.add(
            new Point(
                sizes.indexOf(size(row, "bytes")), speed, Marker.DOT, decimal(speed, 3) + " GB/s"));
      }
      chart.add(collective, Series.color(collectives.indexOf(collective)), Style.SOLID, line);
    }
    return Optional.of(
        ReportSection.of("bandwidth", chart, "Bus bandwidth is what nccl-tests reports."));
  }

  static Optional<Markup> scaling(JsonNode table) {
    String key = "predicted_scaling_efficiency";
    List<JsonNode> rows = sortedBy(table, "ranks");
    List<String> ranks = distinct(rows, "ranks");
    Chart chart =
        new Chart(
            "Predicted scaling",
            "Predicted, not measured, for %s parameters and %s tokens on each rank."
                .formatted(count(table, "parameters"), count(table, "tokens_per_rank")),
            Axis.categories("ranks", ranks),
            Axis.linear(
                "predicted scaling efficiency (%)",
                DoubleStream.concat(DoubleStream.of(1), fromZero(rows, key)).map(x -> 100 * x)),
            HEIGHT);
    List<String> clusters = distinct(rows(table), "cluster");
    List<String> modes = distinct(rows(table), "mode");
    for (String cluster : clusters) {
      for (String mode : modes) {
        List<Point> line = new ArrayList<>();
        for (JsonNode row : where(where(rows, "cluster", cluster), "mode", mode)) {
          double percent = 100 * number(row, key);
          Marker marker = row.path("fits").asBoolean() ? Marker.DOT : Marker.CROSS;
          line.add(
              new Point(
                  ranks.indexOf(text(row, "ranks")), percent, marker, decimal(percent, 0) + "%"));
        }
        Style style = LINES.get(clusters.indexOf(cluster) % LINES.size());
        chart.add(cluster + ": " + mode, Series.color(modes.indexOf(mode)), style, line);
      }
    }
    return Optional.of(
        ReportSection.of(
            "scaling",
            chart,
            "A cross marks a job that does not fit. The model has not been checked against NVLink or InfiniBand."));
  }

  private static DoubleStream fromZero(List<JsonNode> rows, String key) {
    return rows.stream().flatMapToDouble(row -> DoubleStream.of(0, number(row, key)));
  }

  private static List<JsonNode> sortedBy(JsonNode table, String key) {
    return rows(table).stream()
        .sorted(Comparator.comparingDouble(row -> number(row, key)))
        .toList();
  }

  private static List<JsonNode> where(List<JsonNode> rows, String key, String value) {
    return rows.stream().filter(row -> text(row, key).equals(value)).toList();
  }

  private static List<String> distinct(List<JsonNode> rows, String key) {
    return rows.stream().map(row -> text(row, key)).distinct().toList();
  }
}
