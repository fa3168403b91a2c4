package io.zero4j.trainer.launch;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.trainer.output.OutputFolder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;

/**
 * Runs this process's command again in child processes, and starts them anew when they fail.
 *
 * @param words the arguments of {@code main}
 * @param jobFiles those among the words, which each child reads for itself
 */
public record RestartSupervisor(
    Class<?> main, List<String> words, List<Path> jobFiles, int maxRestarts) {
  /** For a command that writes no run. Returns false if a signal stopped it. */
  public boolean runOnce(int processes) {
    jobFiles.forEach(RestartSupervisor::requireRereadable);
    return RankProcesses.run(main, words, processes, Path.of(""), false);
  }

  /** Returns false if a signal stopped the job. */
  boolean run(int processes, OutputFolder folder, Consumer<String> console) {
    jobFiles.forEach(RestartSupervisor::requireRereadable);
    Optional<Object> earlier = folder.generation();
    boolean begun = false;
    for (int restarts = 0; ; restarts++) {
      // Until an attempt has begun, the checkpoints there are not of this run.
      begun |= folder.generation().isPresent() && !folder.generation().equals(earlier);
      try {
        return RankProcesses.run(main, words, processes, folder.path(), begun);
      } catch (RunFailedException failure) {
        if (restarts == maxRestarts || Termination.isRequested()) {
          throw failure;
        }
        console.accept(
            "zero4j: %s%nRestart %d of %d"
                .formatted(failure.getMessage(), restarts + 1, maxRestarts));
      }
    }
  }

  private static void requireRereadable(Path file) {
    if (!Files.isRegularFile(file) || file.startsWith("/dev/stdin") || file.startsWith("/dev/fd")) {
      throw new BadInputException(
          file + " cannot be read again by each rank's process: save it as a file, and name that");
    }
  }
}
