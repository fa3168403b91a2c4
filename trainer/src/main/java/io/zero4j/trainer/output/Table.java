package io.zero4j.trainer.output;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;

/** Rows of text in columns: the first flush left, the others flush right. */
public final class Table {
  private final List<List<String>> rows = new ArrayList<>();

  public Table(String... heads) {
    rows.add(List.of(heads));
  }

  /** Adds a row. If it is shorter than the heads, its last cell is a remark that runs on. */
  public Table row(Object... cells) {
    rows.add(Arrays.stream(cells).map(String::valueOf).toList());
    return this;
  }

  public static String millis(double seconds) {
    return String.format(Locale.ROOT, seconds < 0.01 ? "%.3f ms" : "%,.1f ms", 1e3 * seconds);
  }

  public static String percent(double share) {
    return Math.round(100 * share) + "%";
  }

  @Override
  public String toString() {
    int[] widths = new int[rows.getFirst().size()];
    for (List<String> row : rows) {
      for (int i = 0; i < (row.size() < widths.length ? row.size() - 1 : widths.length); i++) {
        widths[i] = Math.max(widths[i], row.get(i).length());
      }
    }
    StringBuilder text = new StringBuilder();
    for (List<String> row : rows) {
      StringBuilder line = new StringBuilder();
      for (int i = 0; i < row.size(); i++) {
        String padding = " ".repeat(Math.max(0, widths[i] - row.get(i).length()));
        line.append(i == 0 ? row.get(i) + padding : "  " + padding + row.get(i));
      }
      text.append(line.toString().stripTrailing()).append('\n');
    }
    return text.toString();
  }
}
