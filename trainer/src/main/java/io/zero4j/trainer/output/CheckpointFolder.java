package io.zero4j.trainer.output;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.checkpoint.Draft;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/** A run's {@code checkpoints/}, which holds a folder {@code step-N} for each. */
public record CheckpointFolder(Path path) {
  private static final String PREFIX = "step-";

  public Path of(long step) {
    return path.resolve(PREFIX + step);
  }

  /** The steps that have a folder, the newest first. */
  public List<Long> steps() {
    try {
      return Draft.list(path, PREFIX + "*").stream()
          .map(folder -> folder.getFileName().toString().substring(PREFIX.length()))
          .filter(number -> number.matches("0|[1-9]\\d{0,17}"))
          .map(Long::valueOf)
          .sorted(Comparator.reverseOrder())
          .toList();
    } catch (IOException e) {
      throw new BadInputException("cannot list " + path + " (" + e + "): check its permissions", e);
    }
  }

  /** Whether {@code checkpoint} is one of these. */
  public boolean holds(Path checkpoint) throws IOException {
    return Files.isDirectory(path)
        && Files.exists(checkpoint)
        && checkpoint.toRealPath().startsWith(path.toRealPath());
  }

  /** Removes all but the newest {@code count}. */
  public void keep(int count) {
    for (long step : steps().stream().skip(count).toList()) {
      try {
        Draft.remove(of(step));
      } catch (IOException e) {
        throw new RunFailedException("cannot remove the old checkpoint " + of(step) + ": " + e, e);
      }
    }
  }

  /**
   * Clears the way for a run that goes on after {@code step}. Later checkpoints, which were refused
   * or passed over, are renamed and never removed.
   *
   * @return their new places
   */
  List<Path> rewindTo(long step) throws IOException {
    Draft.sweep(path);
    List<Path> moved = new ArrayList<>();
    for (long later : steps().stream().filter(each -> each > step).toList()) {
      Path aside = path.resolve("aside-" + PREFIX + later);
      for (int attempt = 2; Files.exists(aside); attempt++) {
        aside = path.resolve("aside-" + PREFIX + later + "-" + attempt);
      }
      moved.add(Files.move(of(later), aside));
    }
    return moved;
  }
}
