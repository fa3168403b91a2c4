package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.RankLocation;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;

/** Makes what one rank finds out about a checkpoint known to all, so that all act alike. */
final class RankConsensus {
  private static final String DONE = "+";
  private static final String DAMAGED = "d";
  private static final String REFUSED = "b";
  private static final String FAILED = "f";

  private RankConsensus() {}

  /**
   * Runs {@code work} on every rank. If any throws, all throw the lowest rank's failure.
   *
   * @param what names the collective
   * @return each rank's result
   */
  static List<String> share(RankLocation location, String what, Supplier<String> work) {
    String mine;
    try {
      mine = DONE + work.get();
    } catch (DamagedCheckpointException e) {
      mine = DAMAGED + e.getMessage();
    } catch (BadInputException e) {
      mine = REFUSED + e.getMessage();
    } catch (RunFailedException e) {
      mine = FAILED + e.getMessage();
    }
    List<String> results = new ArrayList<>();
    for (String answer : location.share(what, mine)) {
      String text = answer.substring(1);
      switch (answer.substring(0, 1)) {
        case DONE -> results.add(text);
        case DAMAGED -> throw new DamagedCheckpointException(text);
        case REFUSED -> throw new BadInputException(text);
        default -> throw new RunFailedException(text);
      }
    }
    return results;
  }

  static void run(RankLocation location, String what, Runnable work) {
    share(
        location,
        what,
        () -> {
          work.run();
          return "";
        });
  }

  /** As {@link #share}, and refuses results that differ. */
  static void agree(RankLocation location, String what, Supplier<String> work) {
    List<String> all = share(location, what, work);
    for (int rank = 1; rank < all.size(); rank++) {
      if (!all.get(rank).equals(all.getFirst())) {
        throw new BadInputException(
            "the ranks differ in the %s: rank 0 has %s where rank %d has %s. Give every rank the same folder, on a file system that they share"
                .formatted(what, all.getFirst(), rank, all.get(rank)));
      }
    }
  }
}
