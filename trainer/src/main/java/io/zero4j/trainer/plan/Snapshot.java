package io.zero4j.trainer.plan;

import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.cluster.Figure;
import java.util.Optional;

/**
 * The host memory into which a rank copies its share of a checkpoint. A run takes less where the
 * host cannot spare it, so it is no part of the plan's exact figures, and never why a job fails.
 *
 * @param shareBytes the average over the ranks, without the errors that qgZ may carry
 */
record Snapshot(long shareBytes) {
  /** Empty if the job saves no checkpoints. */
  static Optional<Snapshot> of(TrainingJob job) {
    if (job.config().job().saving().every().isEmpty()) {
      return Optional.empty();
    }
    int moments = job.resolved().sharding().optimizer().rule().moments();
    long values =
        job.model().parameters().stream()
            .mapToLong(each -> each.elements() * (each.isFrozen() ? 1 : 1 + moments))
            .sum();
    return Optional.of(new Snapshot(Math.ceilDiv(values * Float.BYTES, job.ranks())));
  }

  String text(Plan plan) {
    String share = "Each rank saves about " + Sizes.format(shareBytes) + " of a checkpoint";
    if (plan.footprint().diskBytes() > 0) {
      return share + ", through a small window of host memory, so training waits for each save.";
    }
    double left = plan.cluster().get(Figure.HOST_MEMORY) - (double) plan.memory().hostBytesOfNode();
    long onNode = shareBytes * plan.ranksPerNode();
    return share
        + ", and takes as much more host memory for its snapshot: "
        + Sizes.format(onNode)
        + " on a node."
        + (2.0 * (double) onNode > left
            ? " That is over half of what the node has left, so it will take less, and training will wait for each save."
            : "");
  }
}
