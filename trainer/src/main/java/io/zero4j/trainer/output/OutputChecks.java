package io.zero4j.trainer.output;

import io.zero4j.models.ExportFolder;
import io.zero4j.models.ExportSettings;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.file.OwnedFiles;
import io.zero4j.sharding.checkpoint.Checkpoint;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Whether a job may have an output folder: it loses nothing there, and can write all that it will.
 *
 * @param export how the model is saved at the end, if it is
 * @param adapter whether that is as an adapter
 */
public record OutputChecks(
    StartMode start, JobInputs inputs, Optional<ExportSettings> export, boolean adapter) {
  static final String CURE = "name another folder with --output";

  /** Changes nothing, and throws {@link BadInputException} at the first obstacle. */
  void require(OutputFolder output) throws IOException {
    RunFiles files = new RunFiles(output);
    ExportFolder model = new ExportFolder(adapter ? output.adapter() : output.model());
    CheckpointFolder checkpoints = output.checkpoints();
    List<Path> saved = checkpoints.steps().stream().map(checkpoints::of).toList();
    List<Path> exported =
        output.exports().stream()
            .filter(folder -> start.overwrite() || (export.isPresent() && folder.equals(model)))
            .flatMap(folder -> folder.owned().list().stream())
            .toList();

    List<Path> replaced = new ArrayList<>(files.ours());
    replaced.addAll(files.unsure());
    replaced.addAll(exported);
    replaced.addAll(start.overwrite() ? saved : List.of());
    for (Path entry : replaced) {
      if (inputs.touch(entry)) {
        throw new BadInputException(
            "--output %s would overwrite %s, which this job starts from: name another folder"
                .formatted(output.path(), entry));
      }
    }

    files.requireReplaceable(CURE);
    export.ifPresent(wanted -> model.requireReplaceable(wanted, CURE));
    OwnedFiles.requireWritable(checkpoints.path(), CURE);
    Optional<Path> named = start.checkpoint();
    if (start.newest()) {
      boolean finished =
          Files.exists(output.summary()) || !(exported.isEmpty() || Files.exists(output.metrics()));
      if (finished && saved.isEmpty()) {
        throw new BadInputException(
            "--output %s holds a finished run but no checkpoint, so train.resume would replace it from the first step: name another folder, or use --overwrite in place of train.resume"
                .formatted(output.path()));
      }
    } else if (named.isEmpty() || !checkpoints.holds(named.get()) || start.overwrite()) {
      files
          .owned()
          .requireReplaceable(
              saved.stream().filter(each -> !Checkpoint.hasTraces(each)).toList(), CURE);
      Optional<Path> evidence =
          Stream.of(files.ours(), exported, saved).flatMap(List::stream).findFirst();
      if (evidence.isPresent() && !start.overwrite()) {
        throw new BadInputException(
            "--output %s holds another run (%s): name another folder, add --overwrite to replace that run, or set train.resume to true to go on with it"
                .formatted(output.path(), output.path().relativize(evidence.get())));
      }
    }
  }
}
