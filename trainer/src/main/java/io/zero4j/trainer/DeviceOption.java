package io.zero4j.trainer;

import io.zero4j.config.Job;
import io.zero4j.runtime.Internal;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The {@code --device} of a command that runs a model, as a picocli mixin. */
@Internal
public final class DeviceOption {
  @Option(
      names = "--device",
      paramLabel = "auto|cpu|cuda",
      description = "Where to run. auto takes CUDA where there is a GPU.")
  private Job.@Nullable DeviceChoice choice;

  /** Empty leaves the choice to the job. */
  Optional<Job.DeviceChoice> given() {
    return Optional.ofNullable(choice);
  }

  /** For a command that has no job. */
  public Job.DeviceChoice orAuto() {
    return given().orElse(Job.DeviceChoice.AUTO);
  }
}
