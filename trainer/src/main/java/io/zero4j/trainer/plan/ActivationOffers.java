package io.zero4j.trainer.plan;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.trainer.job.ActivationSavings;
import io.zero4j.trainer.job.SmallerState;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.cluster.Cluster;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;

/** Offers recomputation, what long sequences need and a base in FP8 to a job that does not fit. */
final class ActivationOffers {
  private ActivationOffers() {}

  /**
   * A sentence for the fewest savings with which it fits, and one for FP8 if that is enough, or
   * needed too.
   */
  static List<String> of(TrainingJob job, Cluster cluster) {
    List<String> offers = new ArrayList<>();
    ActivationSavings.withoutFp8Copies(job)
        .flatMap(uncached -> offer(job, cluster, uncached))
        .ifPresent(text -> offers.add(text + "."));
    Map<String, Object> combined = new TreeMap<>();
    List<Map<String, Object>> savings = new ArrayList<>();
    if (ActivationSavings.canRecomputeMore(job)) {
      savings.add(Map.of("model.recompute", true));
    }
    savings.addAll(ActivationSavings.beyondRecomputing(job));
    for (int i = 0; i < savings.size() && offers.isEmpty(); i++) {
      combined.putAll(savings.get(i));
      offer(job, cluster, combined)
          .map(
              text ->
                  text
                      + (combined.containsKey("model.recompute")
                          ? "; \"auto\" recomputes only as much as it must."
                          : "."))
          .ifPresent(offers::add);
    }
    Optional<Map<String, Object>> fp8 = ActivationSavings.baseInFp8(job);
    Optional<String> halved = fp8.flatMap(alone -> offer(job, cluster, alone));
    if (fp8.isPresent() && halved.isEmpty() && offers.isEmpty()) {
      combined.putAll(fp8.get());
      halved = offer(job, cluster, combined);
    }
    halved.ifPresent(text -> offers.add(text + ", which " + SmallerState.CAVEAT + "."));
    return offers;
  }

  private static Optional<String> offer(
      TrainingJob job, Cluster cluster, Map<String, Object> settings) {
    MemoryNeeds needs;
    try {
      needs = MemoryNeeds.of(job.with(settings, job.ranks()), cluster);
    } catch (BadInputException conflict) {
      return Optional.empty();
    }
    StringBuilder text =
        new StringBuilder("It fits in " + Sizes.format(needs.bytesOfRank()) + " with");
    settings.forEach((key, value) -> text.append(" --set " + key + "=" + value));
    return needs.shortfall().isEmpty() ? Optional.of(text.toString()) : Optional.empty();
  }
}
