package io.zero4j.runtime.check;

import io.zero4j.runtime.comm.Collective;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;

/**
 * Compares the order in which the ranks of one JVM issue collectives, across all communicators.
 * Ranks that diverge would otherwise wait for each other on different ones, until the deadline.
 */
public final class CollectiveOrder {
  private record Call(int firstRank, String signature, AtomicInteger ranksLeft) {}

  private final int ranks;
  private final Map<Long, Call> calls = new ConcurrentHashMap<>();

  public CollectiveOrder(int ranks) {
    this.ranks = ranks;
  }

  /** Hears one rank's collectives, and throws at the first that another rank had differently. */
  public Consumer<Collective> of(int rank) {
    AtomicLong issued = new AtomicLong();
    return collective -> {
      long number = issued.getAndIncrement();
      String signature = collective.signature();
      Call call =
          calls.computeIfAbsent(number, _ -> new Call(rank, signature, new AtomicInteger(ranks)));
      if (!call.signature().equals(signature)) {
        throw Collective.outOfStep(
            "rank "
                + call.firstRank()
                + " has "
                + call.signature()
                + " where rank "
                + rank
                + " has "
                + signature);
      }
      if (call.ranksLeft().decrementAndGet() == 0) {
        calls.remove(number);
      }
    };
  }
}
