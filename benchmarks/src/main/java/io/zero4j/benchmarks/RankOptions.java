package io.zero4j.benchmarks;

import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import java.nio.file.Path;
import java.util.Objects;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** Where a benchmark of several ranks runs and leaves its results, as a picocli mixin. */
public final class RankOptions {
  @Option(
      names = "--ranks",
      paramLabel = "N",
      description = "The number of ranks; on GPUs by default one for each.")
  private @Nullable Integer ranks;

  @Mixin private DeviceOption device = new DeviceOption();

  @Option(
      names = "--output",
      paramLabel = "DIR",
      description = "By default runs/ and the benchmark's name.")
  private @Nullable Path output;

  public OptionalInt ranks() {
    if (ranks != null && ranks < 1) {
      throw new BadInputException("--ranks must be at least 1, not " + ranks);
    }
    return ranks == null ? OptionalInt.empty() : OptionalInt.of(ranks);
  }

  public Job.DeviceChoice device() {
    return device.choice();
  }

  public Path output(String benchmark) {
    return Objects.requireNonNullElse(output, Path.of("runs", benchmark));
  }
}
