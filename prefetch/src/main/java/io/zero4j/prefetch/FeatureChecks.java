package io.zero4j.prefetch;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.check.CollectiveCheck;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.NcclFeature;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.RankLocation;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Tries NCCL's optional features on known values, before any weight or gradient passes through
 * them. All ranks call each method together, and get the same answer.
 */
public final class FeatureChecks {
  private static final Logger LOG = LoggerFactory.getLogger(FeatureChecks.class);
  private static final long BYTES = 4 << 20;

  /**
   * How a set of features fared.
   *
   * @param taken whether NCCL used it on every rank
   * @param fault the first wrong result
   */
  public record Verdict(Set<NcclFeature> features, boolean taken, Optional<String> fault) {
    public String name() {
      return nameOf(features);
    }
  }

  private FeatureChecks() {}

  static String nameOf(Set<NcclFeature> features) {
    return new TreeSet<>(features)
        .stream().map(NcclFeature::toString).collect(Collectors.joining(" + "));
  }

  /** Refuses the features that the config asks for, if they give a wrong result. */
  static void requireAskedAreRight(RankLocation location) {
    Set<NcclFeature> asked = location.world().features().asked();
    if (asked.isEmpty()) {
      return;
    }
    // Some apply only within a node, and some only between nodes.
    for (int size : new TreeSet<>(List.of(location.ranksPerNode(), location.world().size()))) {
      Optional<String> fault =
          size > 1 ? check(location, size, Set.of()).fault() : Optional.empty();
      if (fault.isPresent()) {
        throw new BadInputException(
            "with %s under runtime.nccl, %s. Leave those keys out, and run 'zero4j selftest'"
                .formatted(nameOf(asked), fault.get()));
      }
    }
  }

  /** Checks each further set of features that all ranks' machines seem to have. */
  public static List<Verdict> ofCandidates(RankLocation location) {
    List<Set<NcclFeature>> own = location.world().features().candidates();
    List<String> all =
        location.share(
            "NCCL's features",
            own.stream().map(FeatureChecks::nameOf).collect(Collectors.joining("\n")));
    return own.stream()
        .filter(set -> all.stream().allMatch(text -> text.lines().anyMatch(nameOf(set)::equals)))
        .map(set -> check(location, location.world().size(), set))
        .toList();
  }

  /** Those of the candidates that NCCL takes, and that give right results. */
  static List<Set<NcclFeature>> worthTiming(RankLocation location) {
    List<Set<NcclFeature>> right = new ArrayList<>();
    for (Verdict verdict : ofCandidates(location)) {
      if (verdict.fault().isPresent() && location.world().rank() == 0) {
        LOG.warn("NCCL's {} is left off, since {}", verdict.name(), verdict.fault().get());
      } else if (verdict.fault().isEmpty() && verdict.taken()) {
        right.add(verdict.features());
      }
    }
    return right;
  }

  private static Verdict check(RankLocation location, int size, Set<NcclFeature> more) {
    List<String> faults = new ArrayList<>();
    boolean taken;
    try (Communicator trial = location.world().split(size, 1, Communicator.NO_BUDGET, more);
        CollectiveCheck check = new CollectiveCheck(location.device(), trial, BYTES)) {
      // Connecting every pair costs memory, and only the copy engines change an all-to-all.
      boolean copies =
          size <= location.ranksPerNode()
              && trial.features().asked().contains(NcclFeature.CTA_ZERO);
      for (Transfer.Kind kind : Transfer.Kind.values()) {
        if (kind != Transfer.Kind.ALL_TO_ALL || copies) {
          check.fault(kind).ifPresent(faults::add);
        }
      }
      taken = Collections.disjoint(trial.features().declined(), more);
    }
    return new Verdict(
        more,
        !location.share("NCCL's features", Boolean.toString(taken)).contains("false"),
        location.share("NCCL's results", faults.isEmpty() ? "" : faults.getFirst()).stream()
            .filter(fault -> !fault.isEmpty())
            .findFirst());
  }
}
