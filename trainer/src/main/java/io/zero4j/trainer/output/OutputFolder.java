package io.zero4j.trainer.output;

import io.zero4j.models.ModelWriter;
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
import java.util.function.Consumer;
import java.util.stream.Stream;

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

  /** A line for each held-out loss. */
  public Path evaluations() {
    return path.resolve("eval.jsonl");
  }

  public Path plot() {
    return path.resolve("plot.svg");
  }

  /** The text that was generated at the end. */
  public Path sample() {
    return path.resolve("sample.txt");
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

  public CheckpointFolder checkpoints() {
    return new CheckpointFolder(path.resolve("checkpoints"));
  }

  /**
   * Makes the folder if it is missing, and takes it for one job.
   *
   * @param startingModel the folder that the job reads its weights from, if any
   * @throws BadInputException if another job has it, it holds a run that this one neither replaces
   *     nor goes on with, or what the job starts from would be lost
   */
  public FolderLock claim(Start start, Optional<Path> startingModel) {
    if (Files.exists(path) && !Files.isDirectory(path)) {
      throw unwritable(path, "it is not a folder");
    }
    try {
      Files.createDirectories(path);
      if (!Files.isWritable(path)) {
        throw unwritable(path, "permission is denied");
      }
      if (startingModel.isPresent()
          && Files.exists(model())
          && Files.isSameFile(model(), startingModel.get())) {
        throw wouldLose(model());
      }
      boolean ownCheckpoint =
          start.checkpoint().isPresent() && checkpoints().holds(start.checkpoint().get());
      if (ownCheckpoint && start.overwrite()) {
        throw wouldLose(start.checkpoint().get());
      }
      FolderLock lock = FolderLock.take(path);
      Optional<Path> evidence =
          Stream.concat(ownFiles().stream(), checkpoints().steps().stream().map(checkpoints()::of))
              .findFirst();
      if (evidence.isPresent() && !start.overwrite() && !start.newest() && !ownCheckpoint) {
        lock.close();
        throw holdsAnotherRun(path.relativize(evidence.get()));
      }
      if (start.newest() && Files.exists(summary()) && checkpoints().steps().isEmpty()) {
        lock.close();
        throw new BadInputException(
            "--output %s holds a finished run but no checkpoint, so train.resume would replace it from the first step: name another folder, or use --overwrite in place of train.resume"
                .formatted(path));
      }
      return lock;
    } catch (IOException e) {
      throw unwritable(path, e.toString());
    }
  }

  private BadInputException wouldLose(Path source) {
    return new BadInputException(
        "--output %s would overwrite %s, which this job starts from: name another folder"
            .formatted(path, source));
  }

  /** Removes an earlier run's files and checkpoints. */
  public void clear() {
    try {
      for (Path file : ownFiles()) {
        Files.delete(file);
      }
    } catch (IOException e) {
      throw unwritable(path, e.toString());
    }
    checkpoints().keep(0);
  }

  /** Makes a claimed folder look as it did after step {@code stepsDone}, and opens its log. */
  public MetricsLog begin(Start start, long stepsDone, Consumer<String> console) {
    if (start.overwrite()) {
      clear();
    }
    try {
      Files.deleteIfExists(summary());
      checkpoints()
          .rewindTo(stepsDone)
          .forEach(aside -> console.accept("A later checkpoint is set aside as " + aside));
      return new MetricsLog(metrics(), stepsDone);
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
    return Stream.concat(
            Stream.of(metrics(), summary(), trace(), graph(), evaluations(), plot(), sample()),
            ModelWriter.modelFiles(model()).stream())
        .filter(file -> Files.exists(file, LinkOption.NOFOLLOW_LINKS))
        .toList();
  }

  private BadInputException holdsAnotherRun(Path evidence) {
    return new BadInputException(
        "--output %s holds another run (%s): name another folder, add --overwrite to replace that run, or set train.resume to true to go on with it"
            .formatted(path, evidence));
  }

  private static BadInputException unwritable(Path folder, String why) {
    return new BadInputException(
        "cannot write to %s (%s): name another folder with --output".formatted(folder, why));
  }
}
