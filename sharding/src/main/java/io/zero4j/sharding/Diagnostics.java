package io.zero4j.sharding;

import io.zero4j.runtime.Internal;
import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.memory.Footprint;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** What an {@link Engine} can tell of itself: its decisions, memory, traffic and timings. */
@Internal
public final class Diagnostics {
  private final EngineComponents components;

  Diagnostics(EngineComponents components) {
    this.components = components;
  }

  /** The bytes that this rank has taken. */
  public Footprint footprint() {
    return components.wiring.arena().footprint();
  }

  /** What the latest step sent. */
  public Traffic traffic() {
    return components.trafficCounter.trafficOfStep();
  }

  /** What the engine decided at the start, in sentences for people. */
  public List<String> notes() {
    return Stream.of(
            ofAll(each -> List.of(each.wiring.layout().note())),
            components.schedule.notes(),
            ofAll(each -> each.store.notes()),
            ofAll(each -> each.exchange.notes()))
        .flatMap(List::stream)
        .toList();
  }

  /** What was asked for and has nothing to do for this model. A real run has logged it. */
  public List<String> warnings() {
    return components.submeshes.getFirst().exchange.warnings();
  }

  private List<String> ofAll(Function<Submesh, List<String>> sentences) {
    return components.submeshes.stream()
        .flatMap(each -> sentences.apply(each).stream())
        .distinct()
        .toList();
  }

  /** Waits for all work, and returns figures for a run's summary: JSON values by name. */
  public Map<String, Object> report() {
    components.schedule.synchronize();
    Map<String, Object> report = new LinkedHashMap<>(components.schedule.report());
    report.put("skipped_steps", components.control.skippedSteps());
    return report;
  }

  /** All ranks' latest steps as JSON for Perfetto, if tracing is on. All call this together. */
  public String trace() {
    components.schedule.synchronize();
    return components
        .wiring
        .location()
        .share(String.join(",\n", components.schedule.traceEvents()))
        .stream()
        .filter(events -> !events.isEmpty())
        .collect(Collectors.joining(",\n", "{\"traceEvents\": [\n", "\n]}\n"));
  }

  /** The captured step in Graphviz's language, if there is one and the device can print it. */
  public Optional<String> describeGraph() {
    return components.schedule.describeGraph();
  }
}
