package io.zero4j.benchmarks.report;

import java.util.Arrays;
import java.util.Map;

/** The middle of some timings, and how far they scatter. */
public record TimingStatistics(
    int count, double median, double lowerQuartile, double upperQuartile) {
  public static TimingStatistics of(double... values) {
    double[] sorted = Arrays.stream(values).sorted().toArray();
    return new TimingStatistics(sorted.length, at(sorted, 0.5), at(sorted, 0.25), at(sorted, 0.75));
  }

  private static double at(double[] sorted, double share) {
    double place = share * (sorted.length - 1);
    int below = (int) place;
    return sorted[below] + (place - below) * (sorted[(int) Math.ceil(place)] - sorted[below]);
  }

  /** Whether the middle halves of the two do not touch. */
  public boolean isClearOf(TimingStatistics other) {
    return upperQuartile < other.lowerQuartile || other.upperQuartile < lowerQuartile;
  }

  /** Adds columns to a row, in units of which {@code scale} make one of the values'. */
  public void addTo(Map<String, Object> row, String name, double scale) {
    row.put(name, scale * median);
    row.put(name + "_lower_quartile", scale * lowerQuartile);
    row.put(name + "_upper_quartile", scale * upperQuartile);
    row.put("timings", count);
  }
}
