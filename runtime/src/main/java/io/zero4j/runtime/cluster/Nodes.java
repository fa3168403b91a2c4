package io.zero4j.runtime.cluster;

import java.math.BigInteger;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Which ranks share a node.
 *
 * @param names each rank's node
 */
record Nodes(List<String> names) {
  /** The most consecutive ranks that, counted off from rank 0, always lie on one node. */
  int ranksPerNode() {
    int size = names.size();
    for (int rank = 1; rank < names.size(); rank++) {
      if (!names.get(rank).equals(names.get(rank - 1))) {
        size = BigInteger.valueOf(size).gcd(BigInteger.valueOf(rank)).intValue();
      }
    }
    return size;
  }

  /** What a user should know if {@link #ranksPerNode} is not the size of every node. */
  Optional<String> irregularity() {
    Map<String, List<Integer>> ranks =
        IntStream.range(0, names.size())
            .boxed()
            .collect(Collectors.groupingBy(names::get, LinkedHashMap::new, Collectors.toList()));
    if (ranks.size() * ranksPerNode() == names.size()) {
      return Optional.empty();
    }
    boolean equal = ranks.values().stream().map(List::size).distinct().count() == 1;
    return Optional.of(
        "%s (%s), so the traffic ledger and ZeRO++ count every %d consecutive rank(s) as a node. Give each node the same number of consecutive ranks, or set runtime.ranks_per_node"
            .formatted(
                equal ? "The nodes' ranks are interleaved" : "The nodes are of unequal size",
                ranks.entrySet().stream()
                    .limit(8)
                    .map(node -> node.getKey() + " has ranks " + node.getValue())
                    .collect(Collectors.joining("; ", "", ranks.size() > 8 ? "; ..." : "")),
                ranksPerNode()));
  }
}
