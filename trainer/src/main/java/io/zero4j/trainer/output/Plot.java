package io.zero4j.trainer.output;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.MappingIterator;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.MathContext;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.Collectors;

/**
 * Draws a run's loss, learning rate and throughput as SVG. All its words are fixed, and the rest is
 * numbers.
 */
public final class Plot {
  private static final int MOST_POINTS = 1000;
  private static final int LEFT = 80;
  private static final int WIDTH = 690;
  private static final int HEIGHT = 150;
  private static final int PANEL = 210;
  private static final int TOP = 32;
  private static final int TICKS = 4;
  private static final String BLUE = "#1f6fb2";
  private static final String ORANGE = "#d9640d";

  private record Point(double step, double value) {}

  private final long steps;
  private final StringBuilder svg = new StringBuilder();
  private int top = TOP;

  private Plot(long steps) {
    this.steps = steps;
  }

  /** Draws from the run's files, so that a resumed run is shown whole. */
  public static void write(OutputFolder output, long steps) {
    Plot plot = new Plot(steps);
    try {
      List<Point> heldOut = plot.read(output.evaluations(), "loss");
      plot.panel(
          heldOut.isEmpty()
              ? "loss"
              : "loss <tspan fill=\"" + ORANGE + "\">and held-out loss</tspan>",
          plot.read(output.metrics(), "loss"),
          heldOut);
      plot.panel("learning rate", plot.read(output.metrics(), "lr"), List.of());
      plot.panel("tokens per second", plot.read(output.metrics(), "tokens_per_second"), List.of());
      output.write(output.plot(), plot.finish());
    } catch (IOException e) {
      throw new RunFailedException("cannot write " + output.plot() + ": " + e.getMessage(), e);
    }
  }

  /** A long run's points are the means of stretches of steps. */
  private List<Point> read(Path file, String field) throws IOException {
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

  private void panel(String title, List<Point> line, List<Point> dots) {
    DoubleSummaryStatistics range = new DoubleSummaryStatistics();
    List.of(line, dots).forEach(points -> points.forEach(point -> range.accept(point.value)));
    double least = range.getCount() == 0 || range.getMin() == range.getMax() ? 0 : range.getMin();
    double most = range.getMax() > least ? range.getMax() : least + 1;
    double tick = tick(most - least);
    double low = Math.floor(least / tick) * tick;
    int ticks = (int) Math.max(1, Math.ceil((most - low) / tick));
    add("<text x=\"%d\" y=\"%d\" font-weight=\"bold\">%s</text>", LEFT, top - 10, title);
    for (int i = 0; i <= ticks; i++) {
      double y = top + HEIGHT - (double) HEIGHT * i / ticks;
      add("<path d=\"M%d %.1fh%d\" stroke=\"#ddd\"/>", LEFT, y, WIDTH);
      add(
          "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>",
          LEFT - 6, y + 4, label(low + i * tick));
    }
    for (long step = 0; step <= steps; step += (long) Math.max(1, tick((double) steps))) {
      add(
          "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%d</text>",
          x((double) step), top + HEIGHT + 16, step);
    }
    Function<Point, String> place =
        point ->
            String.format(
                Locale.ROOT,
                "%.1f,%.1f",
                x(point.step),
                top + HEIGHT * (1 - (point.value - low) / (ticks * tick)));
    add(
        "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"1.5\" points=\"%s\"/>",
        BLUE, line.stream().map(place).collect(Collectors.joining(" ")));
    dots.forEach(
        dot ->
            add(
                "<circle r=\"3\" fill=\"%s\" transform=\"translate(%s)\"/>",
                ORANGE, place.apply(dot)));
    top += PANEL;
  }

  private double x(double step) {
    return LEFT + WIDTH * step / (double) steps;
  }

  /** 1, 2 or 5 times a power of ten, which cuts {@code span} into a few parts. */
  private static double tick(double span) {
    double power = Math.pow(10, Math.floor(Math.log10(span / TICKS)));
    double ratio = span / TICKS / power;
    return power * (ratio < 1.5 ? 1 : ratio < 3.5 ? 2 : ratio < 7.5 ? 5 : 10);
  }

  private static String label(double value) {
    BigDecimal rounded = BigDecimal.valueOf(value).round(new MathContext(6)).stripTrailingZeros();
    return Math.abs(value) < 1e9 && Math.abs(value) >= 1e-6
        ? rounded.toPlainString()
        : rounded.toString();
  }

  @SuppressWarnings("AnnotateFormatMethod") // The annotation is not on the class path.
  private void add(String format, Object... values) {
    svg.append(String.format(Locale.ROOT, format, values)).append('\n');
  }

  private String finish() {
    add("<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">step</text>", LEFT + WIDTH / 2, top - 24);
    return """
        <svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %s %s" font-family="sans-serif" font-size="12">
        <rect width="100%%" height="100%%" fill="white"/>
        %s</svg>
        """
        .formatted(LEFT + WIDTH + 30, top - 10, svg);
  }
}
