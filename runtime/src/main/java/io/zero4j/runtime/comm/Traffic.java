package io.zero4j.runtime.comm;

/**
 * The ledger of bytes sent.
 *
 * @param perRankBytes what one rank sends
 * @param crossNodeBytes the least that must leave one node
 */
public record Traffic(long perRankBytes, long crossNodeBytes) {
  public static final Traffic NONE = new Traffic(0, 0);

  /** What a collective sends when consecutive world ranks fill nodes of {@code ranksPerNode}. */
  public static Traffic of(Collective collective, int ranksPerNode) {
    Group group = collective.communicator().group();
    int nodes = group.nodes(ranksPerNode);
    // The node's other ranks are in sibling groups, which send as much at the same time.
    int groupsPerNode = Math.max(1, ranksPerNode * nodes / group.size());
    Traffic total = NONE;
    for (Transfer transfer : collective.transfers()) {
      // In an all-to-all every rank sends slices of its own; elsewhere a group sends each once.
      int senders = transfer.kind() == Transfer.Kind.ALL_TO_ALL ? ranksPerNode : groupsPerNode;
      total =
          total.plus(
              new Traffic(
                  Math.round(transfer.bytes() * transfer.kind().busFactor(group.size())),
                  Math.round(transfer.bytes() * transfer.kind().busFactor(nodes)) * senders));
    }
    return total;
  }

  public Traffic plus(Traffic other) {
    return new Traffic(perRankBytes + other.perRankBytes, crossNodeBytes + other.crossNodeBytes);
  }
}
