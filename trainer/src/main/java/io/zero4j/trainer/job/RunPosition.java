package io.zero4j.trainer.job;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.trainer.output.CheckpointFolder;
import io.zero4j.trainer.output.StartMode;
import java.nio.file.Path;
import java.util.Optional;
import java.util.stream.Stream;

/** How far a run has come. Neither count gives the other, since a resume may change the batch. */
record RunPosition(long steps, long samples) {
  static final RunPosition START = new RunPosition(0, 0);

  /**
   * Where a run is about to go on, by the manifests that rank 0 sees. All ranks call this together.
   */
  static RunPosition expected(StartMode start, CheckpointFolder folder, RankLocation location) {
    RunPosition seen = location.world().rank() == 0 ? firstReadable(start, folder) : START;
    String[] counts =
        location
            .share("the run's position", seen.steps + " " + seen.samples)
            .getFirst()
            .split(" ", 2);
    return new RunPosition(Long.parseLong(counts[0]), Long.parseLong(counts[1]));
  }

  private static RunPosition firstReadable(StartMode start, CheckpointFolder folder) {
    Stream<Path> own = start.newest() ? folder.steps().stream().map(folder::of) : Stream.empty();
    return Stream.concat(own, start.checkpoint().stream())
        .flatMap(checkpoint -> read(checkpoint).stream())
        .findFirst()
        .orElse(START);
  }

  private static Optional<RunPosition> read(Path checkpoint) {
    try {
      return Optional.of(RunState.position(Checkpoint.open(checkpoint)));
    } catch (BadInputException _) {
      return Optional.empty(); // Loading it will say why.
    }
  }
}
