package io.zero4j.sharding.program;

import io.zero4j.sharding.schedule.Lanes;

/** A training step as a fixed program over fixed memory. */
public interface Program {
  /**
   * Puts the input of the step's micro-batch number {@code index} where {@link #run} reads it. This
   * is called for every micro-batch, and is no part of a graph.
   */
  void load(int index, Lanes lanes);

  /**
   * Issues forward and backward: the same leases and ops every time, since a replay does not call
   * it.
   */
  void run(MicroBatch batch);
}
