package io.zero4j.trainer.plan.time;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.Transfer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.IntStream;

/** Rank 0's steps in the {@code trace.json} of a run. */
public final class RunTrace {
  private static final int FIRST_RANKS_PROCESS = 1;
  private static final double ROUNDING_SECONDS = 1e-6;
  private static final Set<StepProfile.Part> COMPUTING =
      Set.of(StepProfile.Part.COMPUTE, StepProfile.Part.UPDATE);

  private final NavigableMap<Long, List<Span>> steps = new TreeMap<>();

  private final Map<Long, Double> ends = new HashMap<>();

  /**
   * Reads a trace, or the one in a run's folder.
   *
   * @throws BadInputException if it is not a trace of at least two steps
   */
  public RunTrace(Path fileOrRun) {
    Path file = Files.isDirectory(fileOrRun) ? fileOrRun.resolve("trace.json") : fileOrRun;
    String cure =
        ": train for at least 3 steps with --set runtime.trace=true, and name its trace.json";
    try {
      read(new ObjectMapper().readTree(file.toFile()).path("traceEvents"));
    } catch (IOException | IllegalArgumentException e) {
      throw new BadInputException(file + " cannot be read as a trace" + cure, e);
    }
    if (steps.keySet().stream().noneMatch(this::followsAnother)) {
      throw new BadInputException(file + " holds no two steps in a row" + cure);
    }
  }

  private void read(JsonNode events) {
    Map<Integer, String> streams = new HashMap<>();
    for (JsonNode event : events) {
      if (event.path("pid").asInt() != FIRST_RANKS_PROCESS) {
        continue;
      }
      JsonNode args = event.path("args");
      if (event.path("ph").asText().equals("M")) {
        streams.put(event.path("tid").asInt(), args.path("name").asText());
      } else {
        double start = event.path("ts").asDouble() / 1e6;
        OpWork work = work(streams.getOrDefault(event.path("tid").asInt(), ""), event);
        Span span = new Span(work, start, start + event.path("dur").asDouble() / 1e6);
        long step = args.path("step").asLong();
        steps.computeIfAbsent(step, _ -> new ArrayList<>()).add(span);
        ends.merge(step, span.end(), Math::max);
      }
    }
  }

  private static OpWork work(String stream, JsonNode event) {
    JsonNode args = event.path("args");
    if (!args.has("kind")) {
      return OpWork.of(
          stream,
          event.path("name").asText(),
          args.path("bytes").asLong(),
          args.path("flops").asLong());
    }
    return OpWork.of(
        new CollectiveShape(
            Transfer.Kind.valueOf(args.path("kind").asText().toUpperCase(Locale.ROOT)),
            args.path("size").asLong(),
            new Group(0, args.path("stride").asInt(1), args.path("members").asInt(1), 0)));
  }

  /** The step of median length, from the end of the one before. */
  public StepProfile medianStep() {
    long step = medianNumber();
    // A step's first copies start during the one before.
    List<Span> spans = steps.values().stream().flatMap(List::stream).toList();
    return StepProfile.of(spans, endOf(step - 1), endOf(step));
  }

  /** Whether two ops that compute ran at once, so that each took longer than it would alone. */
  public boolean overlapsCompute() {
    List<Span> spans =
        medianSpans().stream()
            .filter(span -> COMPUTING.contains(span.work().kind().part))
            .sorted(Comparator.comparingDouble(Span::start))
            .toList();
    return IntStream.range(1, spans.size())
        .anyMatch(i -> spans.get(i - 1).end() - spans.get(i).start() > ROUNDING_SECONDS);
  }

  List<Span> medianSpans() {
    return Objects.requireNonNull(steps.get(medianNumber()));
  }

  private long medianNumber() {
    List<Long> sorted =
        steps.keySet().stream()
            .filter(this::followsAnother)
            .sorted(Comparator.comparingDouble(step -> endOf(step) - endOf(step - 1)))
            .toList();
    return sorted.get((sorted.size() - 1) / 2);
  }

  private boolean followsAnother(long step) {
    return ends.containsKey(step - 1);
  }

  private double endOf(long step) {
    return Objects.requireNonNull(ends.get(step));
  }
}
