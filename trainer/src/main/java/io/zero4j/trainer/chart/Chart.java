package io.zero4j.trainer.chart;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.DoubleStream;

/** Series between two axes, under a title and over a legend. */
public final class Chart {
  static final int FONT = 13;

  private static final int WIDTH = 900;
  private static final int RIGHT = WIDTH - 30;
  private static final int LEAST_LEFT = 76;
  private static final int LINE = 20;
  private static final int BAR = 16;
  private static final String FAINT = "#57606a";

  private final String title;
  private final String subtitle;
  private final Axis across;
  private final Axis up;
  private final double left;
  private final double top;
  private final double bottom;
  private final List<Series> series = new ArrayList<>();

  /**
   * A chart without series.
   *
   * @param subtitle may be empty
   * @param height of the space between the axes
   */
  public Chart(String title, String subtitle, Axis across, Axis up, int height) {
    this.title = title;
    this.subtitle = subtitle;
    this.across = across;
    this.up = up;
    double widest = up.ticks().stream().mapToDouble(tick -> width(tick.label())).max().orElse(0);
    left = Math.clamp(widest + (up.title().isEmpty() ? 16 : 40), LEAST_LEFT, WIDTH / 2.0);
    top = (subtitle.isEmpty() ? 2 : 3) * LINE;
    bottom = top + height;
  }

  /** Adds a series over the earlier ones, without the points that have no place, such as NaN. */
  public Chart add(String name, String color, Series.Style style, List<Point> points) {
    List<Point> placed =
        points.stream().filter(point -> Double.isFinite(x(point.x()) + y(point.y()))).toList();
    if (!placed.isEmpty()) {
      series.add(new Series(name, color, style, placed));
    }
    return this;
  }

  /** One picture of the charts, each under the one before. It needs no script or style sheet. */
  public static Markup svg(Chart... charts) {
    Markup svg = new Markup("svg").with("xmlns", "http://www.w3.org/2000/svg");
    svg.add(new Markup("rect").with("width", "100%").with("height", "100%").with("fill", "white"));
    double height = 0;
    for (Chart chart : charts) {
      Markup group =
          new Markup("g").with("transform", "translate(" + Markup.numbers(0, height) + ")");
      chart.drawFrame(group);
      chart.drawSeries(group);
      height += chart.drawLegend(group);
      svg.add(group);
    }
    return svg.with("viewBox", 0, 0, WIDTH, height)
        .with("font-family", "sans-serif")
        .with("font-size", FONT)
        .with("fill", Series.BLACK);
  }

  /** A generous guess, since the font is the reader's. */
  static double width(String text) {
    return 0.58 * FONT * text.length();
  }

  static Markup text(String text, double x, double y, String anchor) {
    return Markup.of("text", text).with("x", x).with("y", y).with("text-anchor", anchor);
  }

  private double x(double value) {
    return left + (RIGHT - left) * across.share(value);
  }

  private double y(double value) {
    return bottom - (bottom - top) * up.share(value);
  }

  private void drawFrame(Markup into) {
    into.add(text(title, left, 26, "start").with("font-size", 16).with("font-weight", "bold"));
    Markup frame = new Markup("g").with("fill", FAINT);
    if (!subtitle.isEmpty()) {
      frame.add(text(subtitle, left, 26 + LINE, "start"));
    }
    for (Axis.Tick tick : across.ticks()) {
      frame.add(rule("#e8ebef", x(tick.value()), top, x(tick.value()), bottom));
      frame.add(text(tick.label(), x(tick.value()), bottom + 18, "middle"));
    }
    for (Axis.Tick tick : up.ticks()) {
      frame.add(rule("#e8ebef", left, y(tick.value()), RIGHT, y(tick.value())));
      frame.add(text(tick.label(), left - 8, y(tick.value()) + 4, "end"));
    }
    frame.add(rule(Series.GREY, left, top, left, bottom, RIGHT, bottom));
    frame.add(text(across.title(), (left + RIGHT) / 2, bottom + 18 + LINE, "middle"));
    frame.add(
        text(up.title(), -(top + bottom) / 2, LINE, "middle").with("transform", "rotate(-90)"));
    into.add(frame);
  }

  private static Markup rule(String color, double... coordinates) {
    return new Markup("path")
        .with("d", "M" + Markup.numbers(coordinates))
        .with("fill", "none")
        .with("stroke", color);
  }

  private void drawSeries(Markup into) {
    PointLabels labels = new PointLabels(left, top, RIGHT, bottom);
    Map<Double, Double> barEnds = new HashMap<>();
    for (Series each : series) {
      switch (each.style()) {
        case SCATTER -> {}
        case BARS -> each.points().forEach(point -> into.add(bar(point, each.color(), barEnds)));
        case SOLID, DASHED, DOTTED -> {
          double[] corners =
              each.points().stream()
                  .flatMapToDouble(point -> DoubleStream.of(x(point.x()), y(point.y())))
                  .toArray();
          into.add(each.line(corners));
          labels.avoidLine(corners);
        }
      }
      for (Point point : each.points()) {
        if (point.marker() != Marker.NONE) {
          Markup marker = point.marker().draw(x(point.x()), y(point.y()), each.color());
          if (point.outlined()) {
            marker.with("stroke", Series.BLACK).with("stroke-width", 2);
          }
          into.add(named(marker, point));
          labels.add(x(point.x()), y(point.y()), point);
        }
      }
    }
    into.add(labels.place().stream());
  }

  private Markup bar(Point point, String color, Map<Double, Double> ends) {
    double end = ends.merge(point.y(), point.x(), Double::sum);
    double start = end - point.x();
    return named(
        new Markup("rect")
            .with("x", x(start))
            .with("y", y(point.y()) - BAR / 2.0)
            .with("width", x(end) - x(start))
            .with("height", BAR)
            .with("fill", color),
        point);
  }

  private static Markup named(Markup shape, Point point) {
    return point.name().isEmpty() ? shape : shape.add(Markup.of("title", point.name()));
  }

  /** Names the series that have a name, and returns the height of the whole chart. */
  private double drawLegend(Markup into) {
    double x = RIGHT;
    double y = bottom + 2 * LINE;
    for (Series each : series) {
      if (!each.name().isEmpty()) {
        double width = 26 + width(each.name());
        if (x + width > RIGHT) {
          x = LEAST_LEFT;
          y += LINE + 2;
        }
        into.add(each.key(x + 10, y)).add(text(each.name(), x + 26, y + 4, "start"));
        x += width + 8;
      }
    }
    return y + 14;
  }
}
