package io.zero4j.trainer.output;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.MappingIterator;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.trainer.chart.Axis;
import io.zero4j.trainer.chart.Chart;
import io.zero4j.trainer.chart.Marker;
import io.zero4j.trainer.chart.Point;
import io.zero4j.trainer.chart.Series;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** A run's loss, learning rate and throughput, as three charts. */
public final class Plot {
  private static final int MOST_POINTS = 1000;
  private static final int HEIGHT = 150;

  private Plot() {}

  /** Draws from the run's files, so that a resumed run is shown whole. */
  public static void write(OutputFolder output, long steps) {
    try {
      Path metrics = output.metrics();
      List<Point> heldOut = read(output.evaluations(), "loss", steps);
      Chart[] charts = {
        chart("loss", steps, read(metrics, "loss", steps), heldOut),
        chart("learning rate", steps, read(metrics, "lr", steps), List.of()),
        chart("tokens per second", steps, read(metrics, "tokens_per_second", steps), List.of())
      };
      output.write(output.plot(), Chart.svg(charts) + "\n");
    } catch (IOException e) {
      throw new RunFailedException("cannot write " + output.plot() + ": " + e.getMessage(), e);
    }
  }

  /** A long run's points are the means of stretches of steps. */
  private static List<Point> read(Path file, String field, long steps) throws IOException {
    if (!Files.exists(file)) {
      return List.of();
    }
    Map<Long, double[]> sums = new TreeMap<>();
    try (MappingIterator<JsonNode> lines =
        new ObjectMapper().readerFor(JsonNode.class).readValues(file.toFile())) {
      while (lines.hasNextValue()) {
        JsonNode line = lines.nextValue();
        long step = line.path("step").asLong();
        if (line.path(field).isNumber()) {
          double[] sum =
              sums.computeIfAbsent(
                  Math.ceilDiv(step, Math.ceilDiv(steps, MOST_POINTS)), _ -> new double[3]);
          sum[0] += (double) step;
          sum[1] += line.path(field).asDouble();
          sum[2]++;
        }
      }
    }
    return sums.values().stream().map(sum -> new Point(sum[0] / sum[2], sum[1] / sum[2])).toList();
  }

  private static Chart chart(String title, long steps, List<Point> line, List<Point> heldOut) {
    Axis values =
        Axis.linear("", Stream.concat(line.stream(), heldOut.stream()).mapToDouble(Point::y));
    List<Point> dots =
        heldOut.stream().map(point -> new Point(point.x(), point.y(), Marker.DOT, "")).toList();
    return new Chart(title, "", Axis.counting("step", steps), values, HEIGHT)
        .add(heldOut.isEmpty() ? "" : "training", Series.color(0), Series.Style.SOLID, line)
        .add("held out", Series.color(1), Series.Style.SCATTER, dots);
  }
}
