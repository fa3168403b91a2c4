package io.zero4j.trainer.plan.time;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;

/**
 * Where one rank's time goes in a step, measured or predicted. All times are seconds.
 *
 * @param parts add up to the step; each moment counts for the first part that is running
 * @param communication how long any collective is running, hidden or not
 * @param calls how often each collective is called
 */
public record StepProfile(
    Map<Part, Double> parts, double communication, Map<CollectiveShape, Long> calls) {
  /** Above this share of a step, exposed communication is flagged. */
  public static final double MOST_EXPOSED = 0.3;

  /** What a rank is busy with. */
  public enum Part {
    COMPUTE,
    /** The optimizer, on the device. */
    UPDATE,
    /** Collectives that nothing hides. */
    COMMUNICATION,
    /** Copies, host updates and disk transfers that nothing hides. */
    OFFLOAD,
    /** The device waits for the host. */
    IDLE;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  private record Edge(double time, Part part, int change) {}

  /** Sums up what ran between two moments. */
  static StepProfile of(List<Span> spans, double start, double end) {
    List<Edge> edges = new ArrayList<>(List.of(new Edge(end, Part.IDLE, 0)));
    Map<CollectiveShape, Long> calls = new LinkedHashMap<>();
    for (Span span : spans) {
      if (span.end() > start && span.start() < end) {
        edges.add(new Edge(Math.max(start, span.start()), span.work().kind().part, 1));
        edges.add(new Edge(Math.min(end, span.end()), span.work().kind().part, -1));
        if (span.start() >= start) {
          span.work().call().ifPresent(call -> calls.merge(call, 1L, Long::sum));
        }
      }
    }
    edges.sort(Comparator.comparingDouble(Edge::time));
    Map<Part, Double> parts = new EnumMap<>(Part.class);
    Arrays.stream(Part.values()).forEach(part -> parts.put(part, 0.0));
    NavigableMap<Part, Integer> running = new TreeMap<>(Map.of(Part.IDLE, 1));
    double communication = 0;
    double before = start;
    for (Edge edge : edges) {
      double passed = edge.time() - before;
      // An update runs beside compute, but on the same processor, so it is not hidden.
      Part first = running.firstKey();
      parts.merge(first, passed / 2, Double::sum);
      parts.merge(running.containsKey(Part.UPDATE) ? Part.UPDATE : first, passed / 2, Double::sum);
      communication += running.containsKey(Part.COMMUNICATION) ? passed : 0;
      before = edge.time();
      running.merge(edge.part(), edge.change(), Integer::sum);
      running.remove(edge.part(), 0);
    }
    return new StepProfile(parts, communication, calls);
  }

  /** This step, grown {@code times} times by what {@code longer} has more. */
  StepProfile extended(StepProfile longer, long times) {
    Map<Part, Double> grownParts = new EnumMap<>(Part.class);
    parts.forEach(
        (part, seconds) ->
            grownParts.put(part, Math.max(0, seconds + times * (longer.seconds(part) - seconds))));
    Map<CollectiveShape, Long> grownCalls = new LinkedHashMap<>();
    longer.calls.forEach(
        (call, count) -> {
          long own = calls.getOrDefault(call, 0L);
          grownCalls.put(call, own + times * (count - own));
        });
    return new StepProfile(
        grownParts, communication + times * (longer.communication - communication), grownCalls);
  }

  public double seconds() {
    return parts.values().stream().mapToDouble(Double::doubleValue).sum();
  }

  public double seconds(Part part) {
    return parts.getOrDefault(part, 0.0);
  }

  /** The share of the step that is spent waiting for collectives. */
  public double exposedShare() {
    return seconds(Part.COMMUNICATION) / seconds();
  }

  /** Milliseconds by the part's name. */
  public Map<String, Double> millisByPart() {
    Map<String, Double> millis = new LinkedHashMap<>();
    parts.forEach((part, seconds) -> millis.put(part.toString(), 1e3 * seconds));
    return millis;
  }
}
