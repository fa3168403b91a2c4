package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/**
 * What one rank brings to the end of a step, as four fp64 in this order.
 *
 * @param order a hash of the step's collectives
 */
record StepStatistics(double squares, double loss, double weight, double order) {
  static final int LENGTH = 4;

  static StepStatistics read(Buffer buffer, long index) {
    double[] at = buffer.slice(index * LENGTH, LENGTH).segment().toArray(ValueLayout.JAVA_DOUBLE);
    return new StepStatistics(at[0], at[1], at[2], at[3]);
  }

  void write(Buffer buffer) {
    buffer.segment().copyFrom(MemorySegment.ofArray(new double[] {squares, loss, weight, order}));
  }

  StepStatistics plus(double moreSquares, double moreLoss, double moreWeight) {
    return new StepStatistics(squares + moreSquares, loss + moreLoss, weight + moreWeight, order);
  }
}
