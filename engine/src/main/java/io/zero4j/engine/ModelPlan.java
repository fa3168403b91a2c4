package io.zero4j.engine;

import io.zero4j.config.ResolvedConfig;
import io.zero4j.graph.Dataset;
import io.zero4j.graph.Example;
import io.zero4j.graph.Model;
import io.zero4j.graph.compile.OpListing;
import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.dry.DryRunDevice;
import io.zero4j.runtime.memory.Footprint;
import io.zero4j.runtime.memory.Sizes;
import java.util.List;

/**
 * What one rank would take and send to train a {@link Model}, to the byte. {@link Zero#plan} makes
 * one, and {@link #toString} tells it all.
 */
public final class ModelPlan {
  private final Footprint footprint;
  private final Traffic traffic;
  private final List<OpListing.Row> ops;

  /** Takes two steps on the dry-run device, since the first has no update to gather. */
  ModelPlan(Model model, ResolvedConfig config, int ranks) {
    try (RankLocation location = DryRunDevice.location(ranks, config.ranksPerNode().orElse(ranks));
        ModelTrainer trainer =
            new ModelTrainer(
                model, Dataset.of(List.of(Example.of("unread", 0))), config, location)) {
      trainer.step();
      trainer.step();
      footprint = trainer.engine().diagnostics().footprint();
      traffic = trainer.engine().diagnostics().traffic();
      ops = trainer.ops();
    }
  }

  /** A rank's memory on the device, beside the CUDA context. */
  public long deviceBytes() {
    return footprint.deviceBytes();
  }

  /** What a rank offloads to the host's memory. */
  public long hostBytes() {
    return footprint.hostBytes();
  }

  /** What a rank offloads to disk. */
  public long diskBytes() {
    return footprint.diskBytes();
  }

  /** What a rank sends in a step. */
  public long trafficBytes() {
    return traffic.perRankBytes();
  }

  /**
   * A table of one block's ops, with their lanes, their bytes and the lifetimes of their buffers.
   */
  public String graph() {
    return OpListing.text(OpListing.ofOneBlock(ops));
  }

  @Override
  public String toString() {
    return "Each rank takes %s on the device, %s on the host and %s on disk, and sends %s a step"
        .formatted(
            footprint,
            Sizes.format(hostBytes()),
            Sizes.format(diskBytes()),
            Sizes.format(trafficBytes()));
  }
}
