package io.zero4j.benchmarks.report;

import static io.zero4j.benchmarks.report.ReportSection.decimal;
import static io.zero4j.benchmarks.report.ReportSection.number;
import static io.zero4j.benchmarks.report.ReportSection.rows;
import static io.zero4j.benchmarks.report.ReportSection.size;
import static io.zero4j.benchmarks.report.ReportSection.text;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.trainer.chart.Markup;
import java.util.List;
import java.util.Optional;

/** The report's table of all of a sweep's runs. */
final class RunsTable {
  private static final List<String> HEADS =
      List.of("run", "device", "host", "disk", "sent", "out of a node", "step (ms)", "load");

  private RunsTable() {}

  static Optional<Markup> of(JsonNode sweep) {
    Markup table =
        new Markup("table")
            .add(new Markup("tr").add(HEADS.stream().map(head -> Markup.of("th", head))))
            .add(rows(sweep).stream().map(RunsTable::line));
    return Optional.of(
        new Markup("section")
            .add(Markup.of("h2", "All runs"))
            .add(
                Markup.of(
                    "p",
                    "For each rank, but for what a whole node sends to the others. The best trade-offs are in bold. A step is the median, with its quartiles."))
            .add(table));
  }

  private static Markup line(JsonNode row) {
    Markup line = new Markup("tr").add(Markup.of("td", text(row, "point")));
    if (row.path("best").asBoolean()) {
      line.with("class", "best");
    }
    if (!text(row, "status").equals("ok")) {
      return line.add(
          Markup.of("td", text(row, "status") + ": " + text(row, "reason"))
              .with("colspan", HEADS.size() - 1));
    }
    for (String tier : List.of("device", "host", "disk", "sent", "cross_node")) {
      line.add(Markup.of("td", size(row, tier + "_bytes")));
    }
    String step =
        "%s (%s to %s)"
            .formatted(
                decimal(number(row, "step_ms"), 1),
                decimal(number(row, "step_ms_lower_quartile"), 1),
                decimal(number(row, "step_ms_upper_quartile"), 1));
    return line.add(Markup.of("td", step)).add(Markup.of("td", text(row, "load")));
  }
}
