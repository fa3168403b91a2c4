package io.zero4j.trainer.chart;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Collectors;

/** Gives each label the side of its point on which it covers least of the chart. */
final class PointLabels {
  private static final double MARKER_RADIUS = 7;
  private static final double HEIGHT = Chart.FONT + 2;
  private static final double BOLD_WIDENING = 1.1;

  /** Points that are nearer than this look like one, and share a label. */
  private static final double SAME_SPOT = 4;

  /** In the order of preference. */
  private static final List<Side> SIDES =
      List.of(
          new Side(11, 0),
          new Side(-11, 0),
          new Side(0, -17),
          new Side(0, 17),
          new Side(7, -13),
          new Side(7, 13),
          new Side(-7, -13),
          new Side(-7, 13));

  private record Box(double left, double top, double right, double bottom) {
    static Box around(double x, double y, double radius) {
      return new Box(x - radius, y - radius, x + radius, y + radius);
    }

    double overlap(Box other) {
      return Math.max(0, Math.min(right, other.right) - Math.max(left, other.left))
          * Math.max(0, Math.min(bottom, other.bottom) - Math.max(top, other.top));
    }
  }

  /** The offset of a label's near end, which thus stays by its point in any font. */
  private record Side(double dx, double dy) {
    Box box(Spot spot, double width) {
      double left = spot.x + dx - width * (1 - Math.signum(dx)) / 2;
      return new Box(left, spot.y + dy - HEIGHT / 2, left + width, spot.y + dy + HEIGHT / 2);
    }

    String anchor() {
      return dx > 0 ? "start" : dx < 0 ? "end" : "middle";
    }
  }

  private record Spot(double x, double y, List<Point> points) {
    boolean isBold() {
      return points.stream().anyMatch(Point::outlined);
    }

    /** Words that all labels start with are said once: "all on host or disk". */
    String label() {
      String start = points.getFirst().label();
      do {
        start = start.substring(0, start.lastIndexOf(' ', start.length() - 2) + 1);
      } while (!allStartWith(start));
      int said = start.length();
      return points.stream()
          .map(point -> point.label().substring(said))
          .collect(Collectors.joining(" or ", start, ""));
    }

    private boolean allStartWith(String start) {
      return points.stream().allMatch(point -> point.label().startsWith(start));
    }
  }

  private final Box frame;
  private final List<Box> taken = new ArrayList<>();
  private final List<Spot> spots = new ArrayList<>();

  PointLabels(double left, double top, double right, double bottom) {
    frame = new Box(left, top, right, bottom);
  }

  /** Keeps labels off a line through x and y, x and y, and so on. */
  void avoidLine(double[] corners) {
    for (int i = 0; i + 3 < corners.length; i += 2) {
      double dx = corners[i + 2] - corners[i];
      double dy = corners[i + 3] - corners[i + 1];
      double pieces = Math.min(100, Math.hypot(dx, dy) / 3);
      for (int piece = 0; piece < pieces; piece++) {
        double share = piece / pieces;
        taken.add(Box.around(corners[i] + share * dx, corners[i + 1] + share * dy, 1));
      }
    }
  }

  /** Keeps labels off a point's marker, and takes its own label, if it has one. */
  void add(double x, double y, Point point) {
    taken.add(Box.around(x, y, MARKER_RADIUS));
    if (!point.label().isEmpty()) {
      spots.stream()
          .filter(spot -> Math.hypot(spot.x - x, spot.y - y) < SAME_SPOT)
          .findFirst()
          .ifPresentOrElse(
              spot -> spot.points.add(point),
              () -> spots.add(new Spot(x, y, new ArrayList<>(List.of(point)))));
    }
  }

  /** The labels. The bold ones choose first. */
  List<Markup> place() {
    spots.sort(Comparator.comparing(Spot::isBold).reversed());
    List<Markup> labels = new ArrayList<>();
    for (Spot spot : spots) {
      double width = Chart.width(spot.label()) * (spot.isBold() ? BOLD_WIDENING : 1);
      Side side =
          SIDES.stream()
              .min(Comparator.comparingDouble(each -> cost(each.box(spot, width))))
              .orElseThrow();
      taken.add(side.box(spot, width));
      labels.add(
          Chart.text(spot.label(), spot.x + side.dx, spot.y + side.dy + 4, side.anchor())
              .with("font-weight", spot.isBold() ? "bold" : "normal"));
    }
    return labels;
  }

  /** Leaving the frame is worse than covering something. */
  private double cost(Box box) {
    double outside = box.overlap(box) - box.overlap(frame);
    return 10 * outside + taken.stream().mapToDouble(box::overlap).sum();
  }
}
