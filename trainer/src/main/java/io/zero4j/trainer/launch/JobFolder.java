package io.zero4j.trainer.launch;

import io.zero4j.runtime.RunFailedException;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Optional;

/**
 * A private temporary folder through which the processes of one job pass their first failure. A
 * file appears in it whole or not at all, and is never replaced.
 */
public record JobFolder(Path path) {

  private static final String FAILURE = "failure";

  /** Makes a folder that only this user can read. */
  static JobFolder create() throws IOException {
    return new JobFolder(Files.createTempDirectory("zero4j-job-"));
  }

  /**
   * Leaves a failure for the parent to tell, unless another rank has failed before.
   *
   * @return false if the folder cannot be written, so that the caller must tell it
   */
  public boolean publishFailure(Failure failure) {
    try {
      publish(FAILURE, (failure.status() + failure.message()).getBytes(StandardCharsets.UTF_8));
      return true;
    } catch (RunFailedException unwritable) {
      return false;
    }
  }

  Optional<Failure> firstFailure() {
    return read(FAILURE)
        .map(bytes -> new String(bytes, StandardCharsets.UTF_8))
        .map(text -> new Failure(Character.digit(text.charAt(0), 10), text.substring(1)));
  }

  /** Removes the folder, as far as it can: another process may be doing the same. */
  void delete() {
    File[] files = path.toFile().listFiles();
    if (files != null) {
      Arrays.stream(files).forEach(File::delete);
    }
    path.toFile().delete();
  }

  private void publish(String name, byte[] content) {
    try {
      Path temporary = Files.write(Files.createTempFile(path, name, ".draft"), content);
      Files.createLink(path.resolve(name), temporary);
    } catch (FileAlreadyExistsException e) {
      // The first one stands.
    } catch (IOException e) {
      throw new RunFailedException("cannot write to " + path + ": " + e, e);
    }
  }

  private Optional<byte[]> read(String name) {
    Path file = path.resolve(name);
    try {
      return Files.exists(file) ? Optional.of(Files.readAllBytes(file)) : Optional.empty();
    } catch (IOException e) {
      throw new RunFailedException("cannot read " + file + ": " + e, e);
    }
  }
}
