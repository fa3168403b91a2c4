package io.zero4j.trainer.output;

import io.zero4j.models.ExportFolder;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.file.OwnedFiles;
import io.zero4j.runtime.file.Replacement;
import io.zero4j.sharding.checkpoint.StagingFolder;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;

/** The folder of one run. Nothing in it is touched until training can really begin. */
public record OutputFolder(Path path) {
  private static final DateTimeFormatter NAME = DateTimeFormatter.ofPattern("yyyyMMdd-HHmmss");

  /** Holds the logs of the runs that {@code --overwrite} replaces, until the new run has ended. */
  private static final String OVERWRITTEN = ".zero4j-overwritten";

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

  /** Whether a run has written here. */
  public boolean holdsARun() {
    return OwnedFiles.hasInventory(path) && Files.exists(metrics());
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

  /** What a run with an adapter writes in place of {@link #model}. */
  public Path adapter() {
    return path.resolve("adapter");
  }

  /** Both places for weights. */
  List<ExportFolder> exports() {
    return List.of(new ExportFolder(model()), new ExportFolder(adapter()));
  }

  public CheckpointFolder checkpoints() {
    return new CheckpointFolder(path.resolve("checkpoints"));
  }

  /**
   * Makes the folder if it is missing, and takes it for one job.
   *
   * @throws BadInputException if another job has it, or this one is not admitted
   */
  public FolderLock claim(OutputChecks outputChecks) {
    OwnedFiles.requireWritable(path, OutputChecks.CURE);
    try {
      FolderLock lock = FolderLock.take(Files.createDirectories(path));
      try {
        outputChecks.require(this);
        return lock;
      } catch (IOException | RuntimeException refusal) {
        lock.close();
        throw refusal;
      }
    } catch (IOException e) {
      throw unwritable(path, e.toString());
    }
  }

  /** Frees the space that killed saves and exports have left taken in a claimed folder. */
  public void sweep() {
    try {
      StagingFolder.sweep(checkpoints().path());
      Replacement.sweep(path);
      Replacement.sweep(model());
      Replacement.sweep(adapter());
    } catch (IOException e) {
      throw unwritable(path, e.toString());
    }
  }

  /**
   * Makes a claimed folder look as it did after step {@code stepsDone}, and opens its log. Later
   * checkpoints and an overwritten run are only moved out of the way.
   */
  public MetricsLog begin(StartMode start, long stepsDone, Consumer<String> console) {
    RunFiles files = new RunFiles(this);
    try {
      if (start.overwrite()) {
        moveAway(files, console);
      } else {
        files.owned().delete(List.of(summary()));
        files.owned().setAside(files.unsure());
        checkpoints()
            .setAsideAfter(stepsDone, "aside-")
            .forEach(aside -> console.accept("A later checkpoint is set aside as " + aside));
      }
      return new MetricsLog(metrics(), stepsDone);
    } catch (IOException e) {
      throw unwritable(path, e.toString());
    }
  }

  private void moveAway(RunFiles files, Consumer<String> console) throws IOException {
    List<Path> logs = files.ours();
    files.owned().setAside(files.unsure());
    boolean saved = !checkpoints().setAsideAfter(-1, CheckpointFolder.OVERWRITTEN).isEmpty();
    Path kept = Files.createDirectories(OwnedFiles.freeName(path.resolve(OVERWRITTEN + "/run")));
    for (Path log : logs) {
      Files.move(log, kept.resolve(log.getFileName()));
    }
    if (saved || !logs.isEmpty()) {
      console.accept("The earlier run's model and checkpoints stay until this run has its own");
    }
  }

  /** A value that changes when a run {@linkplain #begin begins}, since that makes a new log. */
  public Optional<Object> generation() {
    try {
      return Optional.ofNullable(
          Files.readAttributes(metrics(), BasicFileAttributes.class).fileKey());
    } catch (IOException none) {
      return Optional.empty();
    }
  }

  /** Writes one of a run's reports, whole or not at all. */
  public void write(Path file, String text) {
    try (Replacement files = new RunFiles(this).owned().replace()) {
      files.write(path.relativize(file).toString(), text.getBytes(StandardCharsets.UTF_8));
      files.commit(List.of());
    } catch (IOException e) {
      throw new RunFailedException("cannot write " + file + ": " + e.getMessage(), e);
    }
  }

  /**
   * Removes what is left of overwritten runs, now that this one has ended well.
   *
   * @param exported where this run has saved its weights, if it has
   */
  public void dropOverwritten(Optional<Path> exported, JobInputs inputs) {
    try {
      if (OwnedFiles.exists(path.resolve(OVERWRITTEN))) {
        for (ExportFolder earlier : exports()) {
          if (!exported.equals(Optional.of(earlier.path())) && !inputs.touch(earlier.path())) {
            earlier.clear();
          }
        }
        checkpoints().removeOverwritten(inputs);
        OwnedFiles.deleteScratch(path.resolve(OVERWRITTEN));
      }
    } catch (IOException e) {
      throw new RunFailedException("cannot remove the earlier run from " + path + ": " + e, e);
    }
  }

  /** Leaves no trace of a run that never began. */
  public void removeIfEmpty() {
    OwnedFiles.removeIfEmpty(path);
  }

  private static BadInputException unwritable(Path folder, String why) {
    return new BadInputException(
        "cannot write to %s (%s): name another folder with --output".formatted(folder, why));
  }
}
