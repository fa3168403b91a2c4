package io.zero4j.runtime.cluster;

import io.zero4j.runtime.device.GpuBackend;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * Which GPU each rank takes. A launcher may show every rank all of a node's cards, or one, or those
 * near its socket, and call any of them 0. So ranks are matched to UUIDs, alike on every rank.
 */
final class CardAssignment {
  private static final int MOST_NODES_NAMED = 8;

  private final List<RankInfo> rankInfos;
  private final Map<String, List<RankInfo>> nodes;
  private final Map<String, Integer> holders = new HashMap<>();
  private final List<Integer> withoutOwn = new ArrayList<>();

  /** Each rank's UUID; empty where it sees no card. */
  private final List<String> cards;

  CardAssignment(List<RankInfo> rankInfos) {
    this.rankInfos = rankInfos;
    nodes =
        rankInfos.stream()
            .collect(
                Collectors.groupingBy(RankInfo::node, LinkedHashMap::new, Collectors.toList()));
    for (int rank = 0; rank < rankInfos.size(); rank++) {
      if (!rankInfos.get(rank).cards().isEmpty() && !place(rank, new HashSet<>())) {
        withoutOwn.add(rank);
      }
    }
    cards = new ArrayList<>(Collections.nCopies(rankInfos.size(), ""));
    holders.forEach((card, rank) -> cards.set(rank, card));
    for (int rank : withoutOwn) {
      cards.set(
          rank,
          Collections.min(
              wishes(rank), Comparator.comparingInt(card -> Collections.frequency(cards, card))));
    }
  }

  /** Gives a rank a free card, or one whose holder can move to another. */
  private boolean place(int rank, Set<String> tried) {
    List<String> wishes = wishes(rank);
    for (String card : wishes) {
      if (holders.putIfAbsent(card, rank) == null) {
        return true;
      }
    }
    for (String card : wishes) {
      if (tried.add(card) && place(Objects.requireNonNull(holders.get(card)), tried)) {
        holders.put(card, rank);
        return true;
      }
    }
    return false;
  }

  /** Where all of a node's ranks see the same cards, the local rank has the first say. */
  private List<String> wishes(int rank) {
    RankInfo info = rankInfos.get(rank);
    List<String> wishes = new ArrayList<>(info.cards());
    if (info.localRank() > 0
        && nodes.getOrDefault(info.node(), List.of()).stream()
            .allMatch(other -> other.cards().equals(info.cards()))) {
      Collections.rotate(wishes, -info.localRank());
    }
    return wishes;
  }

  /** The number of a rank's card among those that it sees. */
  int ordinal(int rank) {
    return Math.max(0, rankInfos.get(rank).cards().indexOf(cards.get(rank)));
  }

  /** How many ranks, this one included, run on its card. */
  int sharers(int rank) {
    return Collections.frequency(cards, cards.get(rank));
  }

  /** The cause and the cure, if some rank has no card to itself. */
  Optional<String> shortage() {
    return withoutOwn.stream()
        .findFirst()
        .map(
            rank ->
                "rank %d on %s has no GPU of its own, since other ranks need the %d that it sees: start fewer ranks there or give them more GPUs, or set %s=1 to let ranks share a GPU for testing"
                    .formatted(
                        rank,
                        rankInfos.get(rank).node(),
                        rankInfos.get(rank).cards().size(),
                        GpuBackend.SHARE_GPU));
  }

  /** Names the nodes on which the job sees a card that no rank takes. */
  Optional<String> idleCards() {
    List<String> idle = new ArrayList<>();
    nodes.forEach(
        (node, ranks) -> {
          Set<String> seen =
              ranks.stream().flatMap(info -> info.cards().stream()).collect(Collectors.toSet());
          long unused = seen.stream().filter(card -> !holders.containsKey(card)).count();
          if (unused > 0) {
            idle.add("%d of %d on %s".formatted(unused, seen.size(), node));
          }
        });
    return idle.isEmpty()
        ? Optional.empty()
        : Optional.of(
            "GPUs are left idle (%s%s): a rank uses one, so start one rank for each"
                .formatted(
                    String.join("; ", idle.subList(0, Math.min(idle.size(), MOST_NODES_NAMED))),
                    idle.size() > MOST_NODES_NAMED ? "; ..." : ""));
  }
}
