package io.zero4j.trainer;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.config.Context;
import io.zero4j.config.Report;
import io.zero4j.config.Report.Row;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/**
 * What {@code check} prints.
 *
 * @param engineNotes from a dry run; none without a model
 */
record CheckOutput(Context context, Report report, List<String> engineNotes) {
  /** A longer value pushes its own line out, and leaves the others alone. */
  private static final int VALUE_COLUMN = 20;

  String json() {
    ObjectNode root = JsonNodeFactory.instance.objectNode();
    root.put("ranks", context.ranks()).put("device", device());
    ObjectNode keys = root.putObject("keys");
    for (Row row : report.rows()) {
      ObjectNode key = keys.putObject(row.key());
      key.set("value", row.value());
      key.put("effect", row.effect().toString());
      if (!row.reason().isEmpty()) {
        key.put("reason", row.reason());
      }
      row.origin().ifPresent(origin -> key.put("origin", origin.toString()));
    }
    report.warnings().forEach(root.putArray("warnings")::add);
    notes().forEach(root.putArray("notes")::add);
    return root.toPrettyString();
  }

  String table() {
    int keyWidth = widest(Row::key);
    int valueWidth = Math.min(VALUE_COLUMN, widest(row -> Report.show(row.value())));
    String format = "%-" + keyWidth + "s  %-" + valueWidth + "s  %s";
    List<String> lines = new ArrayList<>();
    lines.add(format.formatted("KEY", "VALUE", "EFFECT"));
    for (Row row : report.rows()) {
      String effect = row.effect() + (row.reason().isEmpty() ? "" : ": " + row.reason());
      lines.add(format.formatted(row.key(), Report.show(row.value()), effect));
    }
    lines.add("");
    lines.add(
        "Checked for %s %s on %s."
            .formatted(context.ranks(), context.ranks() == 1 ? "rank" : "ranks", device()));
    lines.addAll(notes());
    return String.join(System.lineSeparator(), lines);
  }

  private List<String> notes() {
    List<String> notes = new ArrayList<>(report.notes());
    notes.addAll(engineNotes);
    if (context.use() == Context.Use.PART_OF_JOB) {
      notes.add(
          "Model: none is named, so this is checked as a part of a job; put a job file before it to check the whole");
    }
    return notes;
  }

  private String device() {
    return context.gpu() ? "cuda" : "cpu";
  }

  private int widest(Function<Row, String> column) {
    return Math.max(
        "VALUE".length(),
        report.rows().stream().map(column).mapToInt(String::length).max().orElse(0));
  }
}
