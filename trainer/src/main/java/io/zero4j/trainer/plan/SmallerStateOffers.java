package io.zero4j.trainer.plan;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.job.SmallerState;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.cluster.Cluster;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Offers smaller optimizer state to a job that does not fit. It is never chosen for the user. */
final class SmallerStateOffers {
  private SmallerStateOffers() {}

  /** A sentence for each kind with which the job fits as it is otherwise. */
  static List<String> of(TrainingJob job, Cluster cluster) {
    List<String> offers = new ArrayList<>();
    for (Map<String, Object> choice : SmallerState.choices(job)) {
      MemoryNeeds needs;
      try {
        needs = MemoryNeeds.of(job.with(choice, job.ranks()), cluster);
      } catch (BadInputException conflict) {
        continue;
      }
      if (needs.shortfall().isEmpty()) {
        StringBuilder options = new StringBuilder();
        new TreeMap<>(choice)
            .forEach((key, value) -> options.append(" --set " + key + "=" + value));
        offers.add(
            "It fits in %s with%s, which %s."
                .formatted(Sizes.format(needs.bytesOfRank()), options, SmallerState.CAVEAT));
      }
    }
    return offers;
  }
}
