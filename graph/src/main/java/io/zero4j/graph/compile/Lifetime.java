package io.zero4j.graph.compile;

import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.schedule.Lane;

/** A piece of memory, and the ops between which it is in use. */
final class Lifetime {
  final GraphTrace.Allocation allocation;
  final long bytes;
  final int first;
  int last;

  /** Whether an op that runs aside uses it, perhaps long after its place in the order. */
  boolean usedAside;

  Lifetime(GraphTrace.Allocation allocation, int first) {
    this.allocation = allocation;
    this.bytes = Sizes.roundUp(allocation.bytes(), Allocator.ALIGNMENT_BYTES);
    this.first = first;
    this.last = first;
  }

  void usedBy(int op, Lane lane) {
    last = op;
    usedAside |= lane == Lane.ASIDE;
  }
}
