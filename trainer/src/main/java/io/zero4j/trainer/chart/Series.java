package io.zero4j.trainer.chart;

import java.util.List;

/** Points of one color, which the legend names. */
public record Series(String name, String color, Style style, List<Point> points) {
  public static final String BLACK = "#1f2328";
  public static final String GREY = "#8c959f";

  /** Okabe and Ito's colors, which the color-blind can tell apart. */
  private static final List<String> COLORS =
      List.of("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9");

  /** What is drawn beside the points' markers. */
  public enum Style {
    SCATTER,
    SOLID,
    DASHED,
    DOTTED,
    /** A bar as long as each x, which starts where the earlier bars at that y end. */
    BARS
  }

  public static String color(int index) {
    return COLORS.get(index % COLORS.size());
  }

  /** This series' line through x and y, x and y, and so on. */
  Markup line(double... coordinates) {
    Markup line =
        new Markup("polyline")
            .with("fill", "none")
            .with("stroke", color)
            .with("stroke-width", 1.5)
            .with("points", coordinates);
    return switch (style) {
      case DASHED -> line.with("stroke-dasharray", 6, 4);
      case DOTTED -> line.with("stroke-dasharray", 1.5, 3);
      case SOLID, SCATTER, BARS -> line;
    };
  }

  /** What stands for this series in the legend, 20 wide around x and y. */
  Markup key(double x, double y) {
    return switch (style) {
      case SCATTER -> points.getFirst().marker().draw(x, y, color);
      case BARS -> Marker.SQUARE.draw(x, y, color);
      case SOLID, DASHED, DOTTED -> line(x - 10, y, x + 10, y);
    };
  }
}
