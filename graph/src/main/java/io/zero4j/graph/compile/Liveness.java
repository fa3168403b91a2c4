package io.zero4j.graph.compile;

import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.schedule.Lane;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Which allocations of a trace are needed, and from which op to which. An op whose results nothing
 * needs is dead. A copy whose source is not used again is elided: both share one lifetime, so the
 * op that follows works in place.
 */
final class Liveness {
  private final GraphTrace trace;
  private final BitSet needed = new BitSet();
  private final List<GraphTrace.TracedOp> ops = new ArrayList<>();
  private final Map<Integer, Lifetime> lifetimes = new LinkedHashMap<>();

  Liveness(GraphTrace trace) {
    this.trace = trace;
    findNeeded();
    List<GraphTrace.TracedOp> live = trace.ops().stream().filter(this::isLive).toList();
    int[] lastUse = new int[trace.allocations().size()];
    for (int time = 0; time < live.size(); time++) {
      for (int allocation : live.get(time).touched()) {
        lastUse[allocation] = allocation == trace.result() ? live.size() : time;
      }
    }
    for (int time = 0; time < live.size(); time++) {
      GraphTrace.TracedOp op = live.get(time);
      if (op.copies()
          && lastUse[op.touched().getFirst()] == time
          && !lifetimes.containsKey(op.touched().getLast())) {
        lifetimes.put(op.touched().getLast(), begun(op.touched().getFirst(), op));
      } else {
        op.touched().forEach(allocation -> begun(allocation, op).usedBy(ops.size(), op.lane()));
        ops.add(op);
      }
    }
    of(trace.result()).ifPresent(result -> result.usedBy(ops.size(), Lane.COMPUTE));
  }

  /** Repeats until nothing changes, since an op may write a buffer after that is last read. */
  private void findNeeded() {
    if (trace.result() != GraphTrace.EXTERNAL) {
      needed.set(trace.result());
    }
    for (int before = -1; before < needed.cardinality(); ) {
      before = needed.cardinality();
      for (GraphTrace.TracedOp op : trace.ops().reversed()) {
        if (isLive(op)) {
          op.touched().forEach(needed::set);
        }
      }
    }
  }

  private boolean isLive(GraphTrace.TracedOp op) {
    for (int allocation : op.written()) {
      if (allocation == GraphTrace.EXTERNAL || needed.get(allocation)) {
        return true;
      }
    }
    return false;
  }

  /** An allocation's lifetime, which begins here if this is its first op. */
  private Lifetime begun(int number, GraphTrace.TracedOp op) {
    GraphTrace.Allocation allocation = trace.allocations().get(number);
    if (!lifetimes.containsKey(number) && op.read().contains(number)) {
      throw new BadInputException(
          "%s of %s reads the %s of %s, which no op has written: name it in the writes() of the op that makes it"
              .formatted(
                  op.op().name(), op.owner().name(), allocation.role(), allocation.owner().name()));
    }
    return lifetimes.computeIfAbsent(number, _ -> new Lifetime(allocation, ops.size()));
  }

  /** The ops that remain, which the lifetimes count. */
  List<GraphTrace.TracedOp> ops() {
    return ops;
  }

  /** Empty for an allocation that only dead ops use. */
  Optional<Lifetime> of(int allocation) {
    return Optional.ofNullable(lifetimes.get(allocation));
  }

  /** In the order in which they begin. */
  List<Lifetime> lifetimes() {
    return lifetimes.values().stream().distinct().toList();
  }
}
