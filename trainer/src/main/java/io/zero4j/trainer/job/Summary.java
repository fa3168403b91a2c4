package io.zero4j.trainer.job;

import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.Footprint;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.Engine;
import io.zero4j.trainer.output.JsonText;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.ToLongFunction;

/** What rank 0 has to say at the end of a run. */
public final class Summary {
  private Summary() {}

  /**
   * The text of {@code summary.json}, with the figures of {@link
   * io.zero4j.sharding.Diagnostics#report}.
   */
  static String json(TrainingJob job, RankLocation location, Engine engine) {
    Map<String, Object> root =
        figures(job, engine.diagnostics().footprint(), engine.diagnostics().traffic());
    root.put("device_name", location.device().description());
    root.putAll(engine.diagnostics().report());
    return JsonText.of(root);
  }

  /** The part of a summary that a plan knows too: JSON values by name. */
  public static Map<String, Object> figures(TrainingJob job, Footprint footprint, Traffic sent) {
    Map<String, Object> root = new LinkedHashMap<>();
    root.put("ranks", job.ranks());
    root.put("mesh", job.mesh().report());
    root.put("device", job.context().gpu() ? "cuda" : "cpu");
    root.put("stage", job.stage());
    root.put("precision", job.type().toString());
    root.put("parameters", job.model().parameterCount());
    root.put("trainable_parameters", job.trainableCount());
    root.put("steps", job.config().job().train().steps());
    root.put("tokens_per_step", job.tokensPerStep());
    root.put(
        "memory_bytes",
        new TreeMap<>(
            Map.of(
                "device",
                byCategory(footprint::deviceBytes),
                "host",
                byCategory(footprint::hostBytes),
                "disk",
                byCategory(footprint::diskBytes))));
    root.put(
        "pinned_bytes", footprint.bytes(Placement.STAGING) + footprint.bytes(Placement.PINNED));

    root.put(
        "sent_bytes_per_step",
        new TreeMap<>(
            Map.of("per_rank", sent.perRankBytes(), "cross_node", sent.crossNodeBytes())));
    return root;
  }

  private static Map<String, Long> byCategory(ToLongFunction<Category> tier) {
    Map<String, Long> bytes = new LinkedHashMap<>();
    for (Category category : Category.values()) {
      bytes.put(category.toString(), tier.applyAsLong(category));
    }
    return bytes;
  }

  /** A table of one rank's memory, beside what the same job takes at stage 0. */
  static String memoryTable(TrainingJob job, Footprint used) {
    // The whole section goes, since some of its keys are refused at stage 0.
    Footprint unsharded =
        DryRun.of(job.with(Collections.singletonMap("zero_optimization", null), job.ranks()))
            .footprint();
    StringBuilder table =
        new StringBuilder(row("Memory per rank", "stage " + job.stage(), "unsharded", ""));
    for (Category category : Category.values()) {
      table.append(
          row("  " + category, used.deviceBytes(category), unsharded.deviceBytes(category)));
    }
    table.append(row("  total", used.deviceBytes(), unsharded.deviceBytes()));
    if (used.hostBytes() > 0) {
      table.append(row("  on the host", Sizes.format(used.hostBytes()), "", ""));
    }
    if (used.diskBytes() > 0) {
      table.append(row("  on disk", Sizes.format(used.diskBytes()), "", ""));
    }
    return table.toString();
  }

  private static String row(String name, long usedBytes, long unshardedBytes) {
    boolean saves = usedBytes < unshardedBytes;
    String share = saves ? Math.round(100.0 * usedBytes / unshardedBytes) + "%" : "";
    return row(name, Sizes.format(usedBytes), Sizes.format(unshardedBytes), share);
  }

  private static String row(String name, String used, String unsharded, String share) {
    return "%-16s %11s %11s %6s".formatted(name, used, unsharded, share).stripTrailing() + "\n";
  }
}
