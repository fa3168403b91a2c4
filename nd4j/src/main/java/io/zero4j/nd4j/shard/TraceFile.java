package io.zero4j.nd4j.shard;

import io.zero4j.runtime.file.OwnedFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.slf4j.LoggerFactory;

/** What {@code runtime.trace} leaves in the working directory when a wrapper is closed. */
final class TraceFile {
  private TraceFile() {}

  /** All ranks call this together. */
  static void write(Shards shards) {
    String trace = shards.engine().diagnostics().trace();
    if (shards.rank().index() == 0) {
      Path file = OwnedFiles.freeName(Path.of("trace.json").toAbsolutePath());
      try {
        Files.writeString(file, trace);
        LoggerFactory.getLogger(TraceFile.class).info("The last steps are traced in {}", file);
      } catch (IOException unwritable) {
        UserWarnings.warn("runtime.trace cannot write " + file + ": " + unwritable);
      }
    }
  }
}
