package io.zero4j.benchmarks;

import io.zero4j.config.Job;
import io.zero4j.trainer.RanksOption;
import java.nio.file.Path;
import java.util.Objects;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/**
 * Where a benchmark of several ranks runs, by default on every GPU, and leaves its results, as a
 * picocli mixin.
 */
public final class RankOptions {
  @Mixin private RanksOption ranks = new RanksOption();

  @Mixin private BenchDevice device = new BenchDevice();

  @Option(
      names = "--output",
      paramLabel = "DIR",
      description = "By default runs/ and the benchmark's name.")
  private @Nullable Path output;

  public OptionalInt ranks() {
    return ranks.given();
  }

  public Job.DeviceChoice device() {
    return device.choice();
  }

  public Path output(String benchmark) {
    return Objects.requireNonNullElse(output, Path.of("runs", benchmark));
  }
}
