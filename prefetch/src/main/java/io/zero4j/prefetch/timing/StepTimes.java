package io.zero4j.prefetch.timing;

import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.schedule.Schedule;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * One step as the device ran it. All times are nanoseconds.
 *
 * @param communication how long any collective was running
 * @param exposed how much of that the compute stream was not working
 * @param phases how long the compute stream spent in each
 */
record StepTimes(
    long step,
    long total,
    long communication,
    long exposed,
    Map<Schedule.Phase, Long> phases,
    List<Span> spans) {
  /** An op that was timed. */
  record Span(String stream, Op op, long start, long end) {}

  /**
   * Sums a step up from its moments; empty if none was timed. Time before its first phase is not
   * its own.
   */
  static Optional<StepTimes> of(long step, List<TimestampKind.Timed> moments) {
    List<TimestampKind.Timed> inOrder =
        moments.stream().sorted(Comparator.comparingLong(TimestampKind.Timed::nanos)).toList();
    Map<String, TimestampKind.Timed> begun = new HashMap<>();
    Map<Schedule.Phase, Long> phases = new EnumMap<>(Schedule.Phase.class);
    List<Span> spans = new ArrayList<>();
    Schedule.Phase phase = null;
    boolean working = false;
    int collectives = 0;
    long communication = 0;
    long exposed = 0;
    long before = 0;
    for (TimestampKind.Timed now : inOrder) {
      if (phase != null) {
        long passed = now.nanos() - before;
        phases.merge(phase, passed, Long::sum);
        communication += collectives > 0 ? passed : 0;
        exposed += collectives > 0 && !working ? passed : 0;
      }
      before = now.nanos();
      switch (now.moment()) {
        case TimestampKind.Entered entered -> phase = entered.phase();
        case TimestampKind.Busy busy -> working = busy.working();
        case TimestampKind.Begin begin -> {
          begun.put(now.stream(), now);
          collectives += begin.op() instanceof Collective ? 1 : 0;
        }
        case TimestampKind.End _ -> {
          if (begun.remove(now.stream())
              instanceof TimestampKind.Timed(_, TimestampKind.Begin(Op op), long start)) {
            spans.add(new Span(now.stream(), op, start, now.nanos()));
            collectives -= op instanceof Collective ? 1 : 0;
          }
        }
      }
    }
    long total = phases.values().stream().mapToLong(Long::longValue).sum();
    return total == 0
        ? Optional.empty()
        : Optional.of(new StepTimes(step, total, communication, exposed, phases, spans));
  }
}
