package io.zero4j.trainer;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** {@code --ranks}, as a picocli mixin. */
@Internal
public final class RanksOption {
  @Option(
      names = "--ranks",
      paramLabel = "N",
      description = "The number of ranks: threads on the CPU, processes on GPUs.")
  private @Nullable Integer ranks;

  /** Empty leaves the number to the command. */
  public OptionalInt given() {
    if (ranks != null && ranks < 1) {
      throw new BadInputException("--ranks must be at least 1, not " + ranks);
    }
    return ranks == null ? OptionalInt.empty() : OptionalInt.of(ranks);
  }
}
