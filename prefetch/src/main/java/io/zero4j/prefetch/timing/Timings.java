package io.zero4j.prefetch.timing;

import com.fasterxml.jackson.databind.node.TextNode;
import io.zero4j.prefetch.PrefetchSettings;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.schedule.Schedule;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Keeps the latest steps' times, and the totals of each kind of collective. */
final class Timings {
  private static final Logger LOG = LoggerFactory.getLogger(Timings.class);
  private static final int STEPS_KEPT = 15;
  private static final int STEPS_TRACED = 5;

  /**
   * The calls of one kind of collective. {@code busBytes} is {@code bytes} as nccl-tests weights
   * them.
   */
  private record Calls(long count, long bytes, double busBytes, long nanos) {
    Calls plus(Calls other) {
      return new Calls(
          count + other.count, bytes + other.bytes, busBytes + other.busBytes, nanos + other.nanos);
    }

    Map<String, Object> report() {
      Map<String, Object> report = new LinkedHashMap<>();
      report.put("count", count);
      report.put("bytes", bytes);
      report.put("ms", nanos / 1e6);
      report.put("algorithm_gb_per_second", (double) bytes / Math.max(1, nanos));
      report.put("bus_gb_per_second", busBytes / Math.max(1, nanos));
      return report;
    }

    @Override
    public String toString() {
      return String.format(
          Locale.ROOT,
          "%d call(s), %s, %.3f ms, algorithm %.2f GB/s, bus %.2f GB/s",
          count,
          Sizes.format(bytes),
          nanos / 1e6,
          (double) bytes / Math.max(1, nanos),
          busBytes / Math.max(1, nanos));
    }
  }

  private final int rank;
  private final PrefetchSettings settings;
  private final Deque<StepTimes> latest = new ArrayDeque<>();
  private final Map<Transfer.Kind, Calls> calls = new EnumMap<>(Transfer.Kind.class);

  Timings(int rank, PrefetchSettings settings) {
    this.rank = rank;
    this.settings = settings;
  }

  void add(StepTimes step) {
    latest.addLast(step);
    if (latest.size() > STEPS_KEPT) {
      latest.removeFirst();
    }
    for (StepTimes.Span span : step.spans()) {
      if (span.op() instanceof Collective collective) {
        count(step.step(), collective, span.end() - span.start());
      }
    }
  }

  private void count(long step, Collective collective, long nanos) {
    Transfer.Kind kind = collective.kind();
    if (settings.commsLog().kinds().contains(kind)) {
      long bytes = collective.bytes();
      Calls call =
          new Calls(1, bytes, bytes * kind.busFactor(collective.communicator().size()), nanos);
      calls.merge(kind, call, Calls::plus);
      if (settings.commsLog().verbose() && rank == 0) {
        LOG.info("Step {}, {} ({}): {}", step, collective.name(), kind, call);
      }
    }
  }

  /** Medians, so that the first steps, which compile and capture, do not count. */
  Map<String, Object> report() {
    Map<String, Object> report = new LinkedHashMap<>();
    report.put("communication_ms", median(step -> step.communication() / 1e6));
    report.put("exposed_communication_ms", median(step -> step.exposed() / 1e6));
    report.put(
        "exposed_communication_share", median(step -> (double) step.exposed() / step.total()));
    if (settings.breakdown()) {
      report.put("breakdown_ms", breakdown());
    }
    if (!settings.commsLog().kinds().isEmpty()) {
      Map<String, Object> collectives = new LinkedHashMap<>();
      calls.forEach((kind, total) -> collectives.put(kind.toString(), total.report()));
      report.put("collectives", collectives);
    }
    return report;
  }

  private Map<String, Double> breakdown() {
    Map<String, Double> millis = new LinkedHashMap<>();
    for (Schedule.Phase phase : Schedule.Phase.values()) {
      millis.put(
          phase.name().toLowerCase(Locale.ROOT),
          median(step -> Math.round(step.phases().getOrDefault(phase, 0L) / 1e3) / 1e3));
    }
    return millis;
  }

  private double median(Function<StepTimes, Double> figure) {
    return latest.stream()
        .map(figure)
        .sorted()
        .skip(Math.max(0, latest.size() - 1) / 2)
        .findFirst()
        .orElse(0.0);
  }

  void log() {
    if (rank == 0 && !latest.isEmpty()) {
      if (settings.breakdown()) {
        LOG.info("Milliseconds a step, with the update inside forward: {}", breakdown());
      }
      calls.forEach((kind, total) -> LOG.info("{}: {}", kind, total));
    }
  }

  /** A process for the rank, and in it a thread for each stream. */
  List<String> traceEvents() {
    List<String> events = new ArrayList<>();
    List<String> lanes = new ArrayList<>();
    events.add(naming("process_name", 0, "rank " + rank));
    latest.stream()
        .skip(Math.max(0, latest.size() - STEPS_TRACED))
        .forEach(
            step -> {
              for (StepTimes.Span span : step.spans()) {
                if (!lanes.contains(span.stream())) {
                  lanes.add(span.stream());
                  events.add(naming("thread_name", lanes.size(), span.stream()));
                }
                events.add(
                    String.format(
                        Locale.ROOT,
                        "{\"ph\": \"X\", \"pid\": %d, \"tid\": %d, \"name\": %s, \"ts\": %.3f, \"dur\": %.3f, \"args\": {\"step\": %d, \"bytes\": %d, \"reread_bytes\": %d, \"flops\": %d%s}}",
                        rank + 1,
                        lanes.indexOf(span.stream()) + 1,
                        quoted(span.op().name()),
                        Math.floorMod(span.start(), 1L << 50) / 1e3,
                        (span.end() - span.start()) / 1e3,
                        step.step(),
                        span.op().bytesTouched(),
                        span.op().rereadBytes(),
                        span.op().flops(),
                        span.op() instanceof Collective collective ? shape(collective) : ""));
              }
            });
    return events;
  }

  private static String shape(Collective collective) {
    Group group = collective.communicator().group();
    return String.format(
        Locale.ROOT,
        ", \"kind\": \"%s\", \"size\": %d, \"members\": %d, \"stride\": %d",
        collective.kind(),
        collective.bytes(),
        group.size(),
        group.stride());
  }

  private String naming(String what, int lane, String name) {
    return String.format(
        Locale.ROOT,
        "{\"ph\": \"M\", \"pid\": %d, \"tid\": %d, \"name\": \"%s\", \"args\": {\"name\": %s}}",
        rank + 1,
        lane,
        what,
        quoted(name));
  }

  private static String quoted(String text) {
    return TextNode.valueOf(text).toString();
  }
}
