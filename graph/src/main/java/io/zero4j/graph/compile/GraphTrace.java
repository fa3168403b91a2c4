package io.zero4j.graph.compile;

import io.zero4j.graph.Value;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.schedule.Lane;
import java.util.List;

/**
 * All that a graph's rules ask for, in order.
 *
 * @param result the number of the allocation that is read afterwards, or {@link #EXTERNAL}
 */
record GraphTrace(
    List<Allocation> allocations, List<TracedOp> ops, List<LeaseKind> leases, int result) {
  /** In place of an allocation's number: weights, gradients, the input or the tally. */
  static final int EXTERNAL = -1;

  record Allocation(Value owner, String role, long bytes) {}

  /**
   * An op, by the numbers of the allocations that it declares.
   *
   * @param touched all of them, without {@link #EXTERNAL}
   * @param copies whether it copies all of the first allocation that it touches to all of the
   *     second
   */
  record TracedOp(
      Value owner,
      Lane lane,
      boolean backward,
      Op op,
      List<Integer> touched,
      List<Integer> read,
      List<Integer> written,
      boolean copies) {}

  /** What a visit of a unit needs of it. */
  enum LeaseKind {
    NONE,
    FORWARD,
    BACKWARD,
    GRADIENTS
  }
}
