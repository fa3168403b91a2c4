package io.zero4j.trainer.output;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.List;
import java.util.Optional;

/** The folder of one run. Nothing in it is touched until training can really begin. */
public record OutputFolder(Path path) {
  private static final DateTimeFormatter NAME = DateTimeFormatter.ofPattern("yyyyMMdd-HHmmss");

  /** Makes a new folder under {@code parent}, named after the time. */
  public static OutputFolder newUnder(Path parent) {
    String name = NAME.format(LocalDateTime.now(ZoneId.systemDefault()));
    try {
      Files.createDirectories(parent);
      for (int attempt = 1; ; attempt++) {
        Path path = parent.resolve(attempt == 1 ? name : name + "-" + attempt);
        if (tryCreate(path)) {
          return new OutputFolder(path);
        }
      }
    } catch (IOException e) {
      throw unwritable(parent, e.toString());
    }
  }

  private static boolean tryCreate(Path folder) throws IOException {
    try {
      Files.createDirectory(folder);
      return true;
    } catch (FileAlreadyExistsException taken) {
      return false;
    }
  }

  public Path metrics() {
    return path.resolve("metrics.jsonl");
  }

  public Path summary() {
    return path.resolve("summary.json");
  }

  public Path trace() {
    return path.resolve("trace.json");
  }

  /** The captured step, for Graphviz. */
  public Path graph() {
    return path.resolve("graph.dot");
  }

  public Path model() {
    return path.resolve("model");
  }

  /**
   * Makes the folder if it is missing, and checks that a run may write there.
   *
   * @param startingModel the folder that the job reads its weights from, if any
   * @throws BadInputException if it holds another run and {@code overwrite} is off, or the starting
   *     weights would be lost
   */
  public void requireUsable(boolean overwrite, Optional<Path> startingModel) {
    if (Files.exists(path) && !Files.isDirectory(path)) {
      throw unwritable(path, "it is not a folder");
    }
    try {
      Files.createDirectories(path);
      if (startingModel.isPresent()
          && Files.exists(model())
          && Files.isSameFile(model(), startingModel.get())) {
        throw new BadInputException(
            "--output %s would overwrite %s, which this job starts from: name another folder"
                .formatted(path, model()));
      }
    } catch (IOException e) {
      throw unwritable(path, e.toString());
    }
    if (!Files.isWritable(path)) {
      throw unwritable(path, "permission is denied");
    }
    List<Path> found = ownFiles();
    if (!found.isEmpty() && !overwrite) {
      throw holdsAnotherRun(path.relativize(found.getFirst()));
    }
  }

  /** Takes the folder for this run. With {@code overwrite}, an earlier run's files go first. */
  public MetricsLog begin(boolean overwrite) {
    try {
      if (overwrite) {
        for (Path file : ownFiles()) {
          Files.delete(file);
        }
      }
      return new MetricsLog(metrics());
    } catch (FileAlreadyExistsException e) {
      throw holdsAnotherRun(metrics().getFileName());
    } catch (IOException e) {
      throw unwritable(path, e.toString());
    }
  }

  /** Leaves no trace of a run that never began. */
  public void removeIfEmpty() {
    var _ = path.toFile().delete();
  }

  /** The files here that a run writes. All others are the user's. */
  private List<Path> ownFiles() {
    return List.of(
            metrics(),
            summary(),
            trace(),
            graph(),
            model().resolve("config.json"),
            model().resolve("model.safetensors"))
        .stream()
        .filter(file -> Files.exists(file, LinkOption.NOFOLLOW_LINKS))
        .toList();
  }

  private BadInputException holdsAnotherRun(Path evidence) {
    return new BadInputException(
        "--output %s holds another run (%s): name another folder, or add --overwrite to replace that run"
            .formatted(path, evidence));
  }

  private static BadInputException unwritable(Path folder, String why) {
    return new BadInputException(
        "cannot write to %s (%s): name another folder with --output".formatted(folder, why));
  }
}
