package io.zero4j.trainer.chart;

/** The shape that stands for a point. */
public enum Marker {
  NONE(""),
  DOT("M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0"),
  CIRCLE("M-6.5 0a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0"),
  SQUARE("M-4.5-4.5h9v9h-9z"),
  DIAMOND("M0-7.5l7.5 7.5-7.5 7.5-7.5-7.5z"),
  TRIANGLE("M0-7l6.5 12h-13z"),
  CROSS("M-6-4l2-2 4 4 4-4 2 2-4 4 4 4-2 2-4-4-4 4-2-2 4-4z");

  private final String outline;

  Marker(String outline) {
    this.outline = outline;
  }

  Markup draw(double x, double y, String color) {
    return new Markup("path")
        .with("d", outline)
        .with("fill", color)
        .with("transform", "translate(" + Markup.numbers(x, y) + ")");
  }
}
