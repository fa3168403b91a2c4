package io.zero4j.trainer.output;

import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import java.nio.file.Path;
import java.util.Optional;

/**
 * How a run treats what is in its output folder, and where it takes its state from.
 *
 * @param overwrite whether an earlier run there is removed
 * @param newest whether to go on from the newest whole checkpoint there
 * @param checkpoint the one to go on from otherwise
 */
public record StartMode(boolean overwrite, boolean newest, Optional<Path> checkpoint) {
  /**
   * Settles {@code --overwrite} and {@code train.resume}.
   *
   * @param restarted whether this is a new attempt at a run that failed
   */
  public static StartMode of(Job.Saving saving, boolean overwrite, boolean restarted) {
    if (overwrite && saving.resumeNewest()) {
      throw new BadInputException(
          "--overwrite removes the checkpoints that train.resume would go on from: leave out one of the two");
    }
    return new StartMode(
        overwrite && !restarted, saving.resumeNewest() || restarted, saving.resumeFrom());
  }
}
