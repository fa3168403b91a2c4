package io.zero4j.engine;

import io.zero4j.engine.config.Resolved;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Unit;
import java.time.Duration;
import java.util.List;

/**
 * Starts ranks, and gives each an engine.
 *
 * {@snippet :
 * Zero.spawn(4, rank -> {
 *   try (Engine engine = Zero.engine(units, config, rank)) {
 *     // lease units, end micro-batches, step
 *   }
 * });
 * }
 */
public final class Zero {
  /** Until an engine's config says otherwise. */
  private static final Duration TIMEOUT = Duration.ofMinutes(10);

  /** What every rank runs. */
  @FunctionalInterface
  public interface Body {
    void run(Rank rank) throws Exception;
  }

  private Zero() {}

  /**
   * Runs {@code body} on that many threads, each a rank on the CPU, and returns when all have
   * ended. When one throws, the others stop waiting for it, and its exception is thrown here:
   * inside a {@link RunFailedException} if it is a checked one.
   */
  public static void spawn(int ranks, Body body) {
    if (ranks < 1) {
      throw new BadInputException("the number of ranks must be at least 1, not " + ranks);
    }
    CpuRanks.run(
        ranks,
        TIMEOUT,
        site -> {
          Rank rank = new Rank(site);
          try {
            body.run(rank);
            return rank;
          } catch (RuntimeException unchecked) {
            throw unchecked;
          } catch (Exception checked) {
            throw new RunFailedException(rank + " failed: " + checked, checked);
          }
        });
  }

  /**
   * Makes one rank's engine, with the config's optimizer. All ranks call this together, with equal
   * units and configs. Each makes only its own shard of the first weights.
   *
   * @param units in the order of forward
   * @throws BadInputException if the config is refused, the ranks disagree, or the job does not fit
   */
  public static Engine engine(List<Unit> units, ZeroConfig config, Rank rank) {
    Resolved resolved = rank.resolve(config);
    return Assembly.open(rank.site(), units, resolved, new MemoryArena(), 1);
  }
}
