package io.zero4j.trainer.job;

import io.zero4j.trainer.output.CheckpointFolder;
import io.zero4j.trainer.output.JobInputs;
import java.nio.file.Files;
import java.util.OptionalInt;

/**
 * Removes old checkpoints once a newer one is both whole and known to train. Rank 0 hears the one
 * from the thread that saves, and the other from the next step, in either order.
 */
final class CheckpointRetention {
  private final CheckpointFolder folder;
  private final OptionalInt keep;
  private final JobInputs inputs;
  private long whole;
  private long sound;
  private long pruned;

  CheckpointRetention(CheckpointFolder folder, OptionalInt keep, JobInputs inputs) {
    this.folder = folder;
    this.keep = keep;
    this.inputs = inputs;
  }

  synchronized void wholeUpTo(long step) {
    whole = step;
    prune();
  }

  synchronized void soundUpTo(long step) {
    sound = step;
    prune();
  }

  private void prune() {
    long good = Math.min(whole, sound);
    // A checkpoint that was resumed from elsewhere replaces none here.
    if (good > pruned && Files.exists(folder.of(good))) {
      pruned = good;
      keep.ifPresent(count -> folder.keep(count, good, inputs));
      folder.removeOverwritten(inputs);
    }
  }
}
