package io.zero4j.trainer.output;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.file.OwnedFiles;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.sharding.checkpoint.StagingFolder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Set;

/** A run's {@code checkpoints/}, which holds a folder {@code step-N} for each. */
public record CheckpointFolder(Path path) {
  private static final String PREFIX = "step-";

  /** Marks those of a run that {@code --overwrite} replaces, until the new run has one. */
  static final String OVERWRITTEN = "overwritten-";

  public Path of(long step) {
    return path.resolve(PREFIX + step);
  }

  /** The steps that have a folder, the newest first. */
  public List<Long> steps() {
    return named(PREFIX + "(0|[1-9]\\d{0,17})").stream()
        .map(folder -> Long.valueOf(folder.getFileName().toString().substring(PREFIX.length())))
        .sorted(Comparator.reverseOrder())
        .toList();
  }

  private List<Path> named(String pattern) {
    return OwnedFiles.entries(path).stream()
        .filter(entry -> entry.getFileName().toString().matches(pattern))
        .toList();
  }

  /** Whether {@code checkpoint} is one of these. */
  boolean holds(Path checkpoint) throws IOException {
    return Files.isDirectory(path)
        && Files.exists(checkpoint)
        && checkpoint.toRealPath().startsWith(path.toRealPath());
  }

  /**
   * Those up to step {@code last} that {@code train.keep} counts, the newest first: the whole ones
   * that are no links and hold none of the job's inputs.
   */
  public List<Path> removable(long last, JobInputs inputs) {
    return steps().stream()
        .filter(step -> step <= last)
        .map(this::of)
        .filter(folder -> isRemovable(folder, inputs))
        .toList();
  }

  private static boolean isRemovable(Path folder, JobInputs inputs) {
    return !inputs.touch(folder) && !savedFiles(folder).isEmpty();
  }

  private static List<Path> savedFiles(Path folder) {
    try {
      return Files.isSymbolicLink(folder) ? List.of() : Checkpoint.open(folder).files();
    } catch (BadInputException damaged) {
      return List.of();
    }
  }

  /** Removes all but the newest {@code count} of {@link #removable}. */
  public void keep(int count, long last, JobInputs inputs) {
    removable(last, inputs).stream().skip(count).forEach(CheckpointFolder::remove);
  }

  /** The whole ones of the runs that this one replaces. */
  public List<Path> overwritten(JobInputs inputs) {
    return named(OVERWRITTEN + PREFIX + "[\\d-]+").stream()
        .filter(folder -> isRemovable(folder, inputs))
        .toList();
  }

  public void removeOverwritten(JobInputs inputs) {
    overwritten(inputs).forEach(CheckpointFolder::remove);
  }

  /** What a user has put into a checkpoint's folder stays there. */
  private static void remove(Path folder) {
    List<Path> saved = savedFiles(folder);
    try {
      if (Set.copyOf(saved).containsAll(OwnedFiles.entries(folder))) {
        StagingFolder.remove(folder);
      } else {
        new OwnedFiles(folder, saved::contains).delete(saved);
      }
    } catch (IOException e) {
      throw new RunFailedException("cannot remove the old checkpoint " + folder + ": " + e, e);
    }
  }

  /**
   * Puts {@code mark} before the names of those after {@code step}, so that no resume finds them.
   * The newest goes last, so a kill on the way leaves the run as far on as it was.
   *
   * @return their new places
   */
  public List<Path> setAsideAfter(long step, String mark) {
    List<Path> moved = new ArrayList<>();
    for (long later : steps().reversed().stream().filter(each -> each > step).toList()) {
      try {
        moved.add(OwnedFiles.rename(of(later), mark));
      } catch (IOException e) {
        throw new RunFailedException("cannot rename the checkpoint " + of(later) + ": " + e, e);
      }
    }
    return moved;
  }
}
