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
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.function.ToDoubleFunction;
import java.util.stream.Collectors;
import java.util.stream.DoubleStream;

/** What each mode's traffic costs in memory, and in loss. */
final class TrafficCharts {
  private static final String MEMORY = "device_bytes";
  private static final String SENT = "sent_bytes";
  private static final String BETTER = "Lower and further left is better.";
  private static final List<String> UNITS = List.of("B", "KiB", "MiB", "GiB", "TiB");

  private static final List<Family> FAMILIES =
      List.of(
          new Family("stage", "stages", Marker.CIRCLE),
          new Family("offload", "offloaded", Marker.SQUARE),
          new Family("zero++", "stage 3 with ZeRO++ or hybrid", Marker.DIAMOND),
          new Family("compression", "compressed", Marker.TRIANGLE));

  /** The runs of one of the sweep's axes. */
  private record Family(String axis, String name, Marker marker) {
    boolean has(JsonNode row) {
      return text(row, "axis").equals(axis);
    }
  }

  /** A column of bytes, in the unit that suits its largest. */
  private record ByteColumn(String key, int power) {
    static ByteColumn of(List<JsonNode> rows, String key) {
      long most = rows.stream().mapToLong(row -> row.path(key).asLong()).max().orElse(0);
      int bits = Long.SIZE - 1 - Long.numberOfLeadingZeros(most);
      return new ByteColumn(key, Math.clamp(bits / 10, 0, UNITS.size() - 1));
    }

    double in(JsonNode row) {
      return Math.scalb(number(row, key), -10 * power);
    }

    String title(String what) {
      return what + " (" + UNITS.get(power) + ")";
    }
  }

  private TrafficCharts() {}

  /** For the runs that {@link ReportPage#markBest} has compared. */
  static Optional<Markup> memory(JsonNode sweep) {
    List<JsonNode> all = rows(sweep).stream().filter(row -> row.has("best")).toList();
    if (all.isEmpty()) {
      return Optional.empty();
    }
    // Accumulation multiplies stage 3's traffic, and would squeeze the modes into a corner.
    double most =
        all.stream()
            .filter(TrafficCharts::isMode)
            .mapToDouble(row -> 1.5 * number(row, SENT))
            .max()
            .orElse(Double.POSITIVE_INFINITY);
    List<JsonNode> shown =
        all.stream()
            .filter(row -> isMode(row) || isBest(row) || number(row, SENT) <= most)
            .toList();
    ByteColumn sent = ByteColumn.of(shown, SENT);
    ByteColumn memory = ByteColumn.of(shown, MEMORY);
    Chart chart =
        new Chart(
            "What each way of sharding holds and sends",
            job(sweep),
            Axis.linear(sent.title("sent by each rank in a step"), padded(shown, sent::in)),
            Axis.linear(
                memory.title("device memory of each rank"),
                shown.stream().flatMapToDouble(row -> DoubleStream.of(0, 1.05 * memory.in(row)))),
            420);
    chart.add(
        "best trade-offs",
        Series.GREY,
        Style.DASHED,
        shown.stream()
            .filter(TrafficCharts::isBest)
            .map(row -> new Point(sent.in(row), memory.in(row)))
            .sorted(Comparator.comparingDouble(Point::x))
            .toList());
    int beyond = all.size() - shown.size();
    chart.add(
        "other settings" + (beyond == 0 ? "" : " (" + beyond + " more off to the right)"),
        Series.GREY,
        Style.SCATTER,
        shown.stream()
            .filter(row -> !isMode(row))
            .map(row -> run(row, Marker.DOT, sent, memory))
            .toList());
    for (Family family : FAMILIES) {
      chart.add(
          family.name,
          Series.color(FAMILIES.indexOf(family)),
          Style.SCATTER,
          shown.stream()
              .filter(family::has)
              .map(row -> run(row, family.marker, sent, memory))
              .toList());
    }
    return Optional.of(
        ReportSection.of(
            "memory-traffic",
            chart,
            "No run beats an outlined one in both. Offloading and quantizing cost time, which the plot of step times shows."));
  }

  static Optional<Markup> loss(JsonNode table) {
    Predicate<JsonNode> hasLoss = row -> Double.isFinite(number(row, "loss"));
    List<JsonNode> runs = rows(table).stream().filter(hasLoss).toList();
    ByteColumn sent = new ByteColumn("cross_node_bytes", 1);
    List<Point> points = new ArrayList<>();
    for (JsonNode row : runs) {
      double loss = number(row, "loss");
      String name =
          "%s: %s, loss %s".formatted(text(row, "point"), size(row, sent.key), decimal(loss, 4));
      points.add(new Point(sent.in(row), loss, Marker.CIRCLE, name, mode(row), false));
    }
    Chart chart =
        new Chart(
            "Loss against traffic",
            "%s parameters, trained for %s steps of %s tokens on %s ranks in nodes of %s."
                .formatted(
                    count(table, "parameters"),
                    count(table, "steps"),
                    count(table, "tokens_per_step"),
                    count(table, "ranks"),
                    count(table, "ranks_per_node")),
            Axis.logarithmic(
                sent.title("sent out of a node in a step"), runs.stream().mapToDouble(sent::in)),
            Axis.linear("loss", padded(runs, row -> number(row, "loss"))),
            320);
    chart.add("", Series.color(0), Style.SCATTER, points);
    String missing =
        rows(table).stream()
            .filter(hasLoss.negate())
            .map(
                row ->
                    " %s is missing: %s."
                        .formatted(
                            text(row, "point"),
                            row.path("reason").asText("its loss is not finite")))
            .collect(Collectors.joining());
    return Optional.of(
        ReportSection.of(
            "loss-traffic",
            chart,
            "The loss is the mean over the last fifth of the steps. " + BETTER + missing));
  }

  private static String job(JsonNode sweep) {
    return "%s parameters in %s, measured on %s %s %s in nodes of %s. %s"
        .formatted(
            count(sweep, "parameters"),
            text(sweep, "precision"),
            count(sweep, "ranks"),
            text(sweep, "device").equals("cpu") ? "CPU" : "GPU",
            number(sweep, "ranks") > 1 ? "ranks" : "rank",
            count(sweep, "ranks_per_node"),
            BETTER);
  }

  private static Point run(JsonNode row, Marker marker, ByteColumn sent, ByteColumn memory) {
    String name = text(row, "point");
    boolean variesStage3 = List.of("zero++", "compression").contains(text(row, "axis"));
    return new Point(
        sent.in(row),
        memory.in(row),
        marker,
        "%s: holds %s, sends %s".formatted(name, size(row, MEMORY), size(row, SENT)),
        variesStage3 ? mode(row) : isMode(row) || isBest(row) ? name : "",
        isBest(row));
  }

  /** The ends of a column that is never negative, with a tenth of its span beyond each. */
  private static DoubleStream padded(List<JsonNode> rows, ToDoubleFunction<JsonNode> column) {
    DoubleSummaryStatistics range = rows.stream().mapToDouble(column).summaryStatistics();
    double margin = (range.getMax() - range.getMin()) / 10;
    return DoubleStream.of(Math.max(0, range.getMin() - margin), range.getMax() + margin);
  }

  private static String mode(JsonNode row) {
    return text(row, "point").replace("stage 3, ", "");
  }

  private static boolean isMode(JsonNode row) {
    return FAMILIES.stream().anyMatch(family -> family.has(row));
  }

  private static boolean isBest(JsonNode row) {
    return row.path("best").asBoolean();
  }
}
