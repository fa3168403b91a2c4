package io.zero4j.benchmarks.report;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.chart.Chart;
import io.zero4j.trainer.chart.Markup;
import java.util.Base64;
import java.util.List;
import java.util.Locale;

/** What the sections of the report share. */
final class ReportSection {
  private ReportSection() {}

  /** A chart over its caption, with a link that saves it as {@code name}.svg. */
  static Markup of(String name, Chart chart, String caption) {
    Markup svg = Chart.svg(chart);
    String file = Base64.getEncoder().encodeToString((svg + "\n").getBytes(UTF_8));
    return new Markup("section")
        .with("id", name)
        .add(svg)
        .add(
            Markup.of("p", caption)
                .add(
                    Markup.of("a", "Save as SVG")
                        .with("download", name + ".svg")
                        .with("href", "data:image/svg+xml;base64," + file)));
  }

  static List<JsonNode> rows(JsonNode table) {
    return table.path("rows").valueStream().toList();
  }

  /** NaN if the row has none, which a chart leaves out. */
  static double number(JsonNode row, String key) {
    return row.path(key).asDouble(Double.NaN);
  }

  static String text(JsonNode row, String key) {
    return row.path(key).asText();
  }

  static String count(JsonNode table, String key) {
    return String.format(Locale.ROOT, "%,d", table.path(key).asLong());
  }

  static String size(JsonNode row, String key) {
    return Sizes.format(row.path(key).asLong());
  }

  static String decimal(double number, int digits) {
    return String.format(Locale.ROOT, "%." + digits + "f", number);
  }
}
