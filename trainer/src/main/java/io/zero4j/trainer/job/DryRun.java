package io.zero4j.trainer.job;

import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.dry.DryRunDevice;
import io.zero4j.runtime.memory.Footprint;
import io.zero4j.sharding.Engine;
import io.zero4j.trainer.data.RandomTokens;
import java.util.List;
import java.util.stream.Stream;

/**
 * What one rank of a job would take and decide, from the real engine on the dry-run device.
 *
 * @param notes {@link io.zero4j.sharding.Diagnostics#notes}, then its warnings
 */
public record DryRun(Footprint footprint, List<String> notes) {
  /**
   * Lays the job out, without its data and without allocating its tensors.
   *
   * @throws BadInputException if the model or the engine refuses it
   */
  public static DryRun of(TrainingJob job) {
    try (RankLocation location = DryRunDevice.location(job.ranks(), job.ranks())) {
      return on(job, location);
    }
  }

  /** The same on a dry-run rank that stands for other machines. */
  public static DryRun on(TrainingJob job, RankLocation location) {
    try (RankTrainer trainer = trainer(job, location)) {
      Engine engine = trainer.engine();
      return new DryRun(
          engine.diagnostics().footprint(),
          Stream.concat(
                  engine.diagnostics().notes().stream(),
                  engine.diagnostics().warnings().stream().map(text -> "warning: " + text))
              .toList());
    }
  }

  /** A trainer for a dry-run rank, which leaves the job's data unread. */
  public static RankTrainer trainer(TrainingJob job, RankLocation location) {
    return new RankTrainer(
        job, location, job.samples(new RandomTokens(0, job.model().vocabulary())));
  }
}
