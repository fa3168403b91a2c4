package io.zero4j.benchmarks.sweep;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.benchmarks.report.Machine;
import io.zero4j.benchmarks.report.TimingStatistics;
import io.zero4j.config.Report;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.trainer.job.TrainingJob;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * A run that ended well.
 *
 * @param stepSeconds of the steps after the warm-up
 * @param losses of all steps
 * @param load see {@link Machine#load}
 */
public record Measurement(
    TrainingJob job,
    Path folder,
    JsonNode summary,
    List<Double> stepSeconds,
    List<Double> losses,
    double load)
    implements RunResult {
  private static final ObjectMapper JSON = new ObjectMapper();

  static Measurement read(TrainingJob job, Path folder, int warmUpSteps) {
    try {
      List<Double> seconds = new ArrayList<>();
      List<Double> losses = new ArrayList<>();
      for (String line : Files.readAllLines(folder.resolve("metrics.jsonl"))) {
        JsonNode step = JSON.readTree(line);
        seconds.add(step.path("step_ms").asDouble() / 1e3);
        losses.add(step.path("loss").asDouble(Double.NaN));
      }
      JsonNode summary = JSON.readTree(folder.resolve("summary.json").toFile());
      return new Measurement(
          job,
          folder,
          summary,
          seconds.subList(warmUpSteps, seconds.size()),
          losses,
          Machine.load());
    } catch (IOException e) {
      throw new RunFailedException(
          "cannot read the run in "
              + folder
              + ", which rank 0 and this process must both see: "
              + e,
          e);
    }
  }

  public TimingStatistics seconds() {
    return TimingStatistics.of(stepSeconds.stream().mapToDouble(Double::doubleValue).toArray());
  }

  /** One rank's memory on the "device", "host" or "disk". */
  long bytes(String tier) {
    return summary.path("memory_bytes").path(tier).valueStream().mapToLong(JsonNode::asLong).sum();
  }

  long sentBytes() {
    return summary.at("/sent_bytes_per_step/per_rank").asLong();
  }

  long crossNodeBytes() {
    return summary.at("/sent_bytes_per_step/cross_node").asLong();
  }

  @Override
  public Map<String, Object> row() {
    Map<String, Object> row = new LinkedHashMap<>(Map.of("status", "ok"));
    List.of("device", "host", "disk").forEach(tier -> row.put(tier + "_bytes", bytes(tier)));
    row.put("sent_bytes", sentBytes());
    row.put("cross_node_bytes", crossNodeBytes());
    seconds().addTo(row, "step_ms", 1e3);
    row.put("tokens_per_second", job.tokensPerStep() / seconds().median());
    summary
        .path("breakdown_ms")
        .forEachEntry((phase, millis) -> row.put("phase_" + phase + "_ms", millis.asDouble()));
    row.put("exposed_communication_ms", summary.path("exposed_communication_ms").asDouble());
    row.put("prefetch_depth", summary.path("prefetch_depth").asInt());
    row.put("replayed", summary.path("replayed").asBoolean());
    row.put("micro_batch", job.batch().micro());
    row.put("accumulation", job.batch().accumulation());
    row.put("device_name", summary.path("device_name").asText());
    row.put("load", load);
    row.put("settings", settings());
    return row;
  }

  /** Every key that was in force, with what "auto" became. */
  private Map<String, JsonNode> settings() {
    Map<String, JsonNode> settings = new TreeMap<>();
    for (Report.Row row : job.resolved().report().rows()) {
      if (row.effect() != Report.Effect.IGNORED && !row.value().isNull()) {
        settings.put(row.key(), row.value());
      }
    }
    return settings;
  }
}
