package io.zero4j.sharding;

import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.op.AccessHistory;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.schedule.Lane;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiConsumer;

/**
 * Holds small collectives back, and sends them as one group call, which costs the latency of one.
 */
final class GroupCall {
  private final BiConsumer<Lane, Op> out;
  private final List<Collective> held = new ArrayList<>();
  private AccessHistory touched = new AccessHistory();
  private Lane lane = Lane.GATHER;

  GroupCall(BiConsumer<Lane, Op> out) {
    this.out = out;
  }

  /**
   * Holds a collective, or passes another op on: ahead of those held, unless it depends on them.
   */
  void issue(Lane opLane, Op op) {
    List<AccessHistory.Use> conflicts = new ArrayList<>();
    touched.conflicts(op, conflicts::add);
    if (!conflicts.isEmpty() || (op instanceof Collective next && !joins(opLane, next))) {
      send();
    }
    if (op instanceof Collective collective) {
      lane = opLane;
      held.add(collective);
      touched.add(op, new AccessHistory.Use(0, held.size(), op.name()));
    } else {
      out.accept(opLane, op);
    }
  }

  private boolean joins(Lane opLane, Collective next) {
    return held.isEmpty()
        || (opLane == lane && next.communicator().equals(held.getFirst().communicator()));
  }

  void send() {
    if (!held.isEmpty()) {
      String name =
          held.getFirst().name() + (held.size() == 1 ? "" : " and " + (held.size() - 1) + " more");
      out.accept(
          lane,
          new Collective(
              held.getFirst().communicator(),
              name,
              held.stream().flatMap(each -> each.transfers().stream()).toList()));
      held.clear();
      touched = new AccessHistory();
    }
  }
}
