package io.zero4j.trainer.output;

import io.zero4j.config.DataMix;
import io.zero4j.config.Job;
import io.zero4j.config.LoraKeys;
import io.zero4j.runtime.file.OwnedFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The files and folders that a job names, without links. Its run never removes or replaces one. */
public record JobInputs(List<Path> paths) {
  public static JobInputs of(Job job) {
    Optional<Path> adapter =
        job.adapter()
            .flatMap(
                choice ->
                    choice instanceof LoraKeys.Saved(Path folder)
                        ? Optional.of(folder)
                        : Optional.empty());
    JobInputs folders =
        ofFolders(
            Stream.of(modelOf(job), adapter, job.data().tokenizer().path())
                .flatMap(Optional::stream)
                .toList());
    Stream<Path> named =
        Stream.concat(Stream.of(job.data()), job.mix().stream().map(DataMix.Ingredient::data))
            .flatMap(
                data ->
                    Stream.of(
                        data.path(),
                        data.heldOut().path(),
                        data.chatTemplate(),
                        job.saving().resumeFrom()))
            .flatMap(Optional::stream)
            .map(JobInputs::real);
    return new JobInputs(Stream.concat(folders.paths.stream(), named).toList());
  }

  /** Folders and what they hold, which may be links into another. */
  public static JobInputs ofFolders(List<Path> folders) {
    Stream<Path> held = folders.stream().flatMap(folder -> OwnedFiles.entries(folder).stream());
    return new JobInputs(Stream.concat(folders.stream(), held).map(JobInputs::real).toList());
  }

  /** Whether one of the files lies directly in {@code folder}. */
  public boolean liesIn(Path folder) {
    Path real = real(folder);
    return paths.stream()
        .anyMatch(input -> real.equals(input.getParent()) && Files.isRegularFile(input));
  }

  private static Optional<Path> modelOf(Job job) {
    return switch (job.model().source()) {
      case Job.Folder(Path path) -> Optional.of(path);
      case Job.ConfigFile(Path path) -> Optional.of(path);
      default -> Optional.empty();
    };
  }

  /** Whether {@code entry} is an input, or holds one. */
  boolean touch(Path entry) {
    Path real = real(entry);
    return paths.stream().anyMatch(input -> input.startsWith(real));
  }

  private static Path real(Path path) {
    try {
      return path.toRealPath();
    } catch (IOException absent) {
      return path.toAbsolutePath().normalize();
    }
  }
}
