package io.zero4j.trainer.output;

import io.zero4j.engine.config.Job;
import io.zero4j.runtime.file.OwnedFiles;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The files and folders that a job names, without links. Its run never removes or replaces one. */
public record JobInputs(List<Path> paths) {
  public static JobInputs of(Job job) {
    Optional<Path> model = modelOf(job);
    // What such a folder holds may be links into another.
    Stream<Path> held =
        Stream.of(model, job.data().tokenizer().path())
            .flatMap(Optional::stream)
            .flatMap(folder -> OwnedFiles.entries(folder).stream());
    Stream<Path> named =
        Stream.of(
                model,
                job.data().tokenizer().path(),
                job.data().path(),
                job.data().heldOut().path(),
                job.saving().resumeFrom())
            .flatMap(Optional::stream);
    return new JobInputs(Stream.concat(named, held).map(JobInputs::real).toList());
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
