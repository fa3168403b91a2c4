package io.zero4j.trainer.chart;

/**
 * A point of a series.
 *
 * @param name what a reader sees who points at its marker; or empty
 * @param label what is written beside it; or empty
 * @param outlined whether it stands out, with its label in bold
 */
public record Point(
    double x, double y, Marker marker, String name, String label, boolean outlined) {
  /** A corner of a line. */
  public Point(double x, double y) {
    this(x, y, Marker.NONE, "");
  }

  public Point(double x, double y, Marker marker, String name) {
    this(x, y, marker, name, "", false);
  }
}
