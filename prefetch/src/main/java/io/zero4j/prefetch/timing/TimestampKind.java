package io.zero4j.prefetch.timing;

import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.schedule.Schedule;

/** What a stamp marks. */
sealed interface TimestampKind {
  /** An op starts. */
  record Begin(Op op) implements TimestampKind {}

  /** The op that began last on this stream ends. */
  record End() implements TimestampKind {}

  /** The compute stream starts working, or starts waiting. */
  record Busy(boolean working) implements TimestampKind {}

  /** The compute stream enters a phase. As an op it only carries that news to the timeline. */
  record Entered(Schedule.Phase phase) implements TimestampKind, Op {
    @Override
    public void declare(Accesses accesses) {}
  }

  /** A moment that has come. */
  record Timed(String stream, TimestampKind moment, long nanos) {}
}
