package io.zero4j.runtime.cpu;

import io.zero4j.runtime.BadInputException;

/**
 * How many ranks may share a machine's cores or one card. Each has several threads and meets every
 * other in each collective, so far more ranks than cores would only look like a hang.
 */
public final class RankLimit {
  private static final int ON_ANY_MACHINE = 64;

  private RankLimit() {}

  /**
   * Returns {@code ranks}.
   *
   * @throws BadInputException if they are more than 64, and more than the cores
   */
  public static int check(int ranks) {
    int most = Math.max(ON_ANY_MACHINE, Runtime.getRuntime().availableProcessors());
    if (ranks > most) {
      throw new BadInputException(
          "%d ranks are more than the limit of %d on this machine: use fewer. `zero4j plan` sizes a job for any number"
              .formatted(ranks, most));
    }
    return ranks;
  }
}
