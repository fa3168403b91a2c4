package io.zero4j.prefetch;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.device.Site;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.IntConsumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Finds the fastest SM budget by running a few steps under each. They are the job's own first
 * steps: a budget changes when work runs and not what it computes, so nothing has to be undone.
 */
final class BudgetTrials {
  private static final Logger LOG = LoggerFactory.getLogger(BudgetTrials.class);

  private static final List<Integer> CANDIDATES = SmBudget.Auto.CANDIDATES;

  /** One step connects and one captures. */
  private static final int WARM_UP_STEPS = 2;

  private static final int TIMED_STEPS = 3;

  private final Site site;
  private final Runnable synchronize;
  private final IntConsumer apply;
  private final Map<Integer, Double> stepMillis = new LinkedHashMap<>();
  private int stepsInTrial;
  private long startNanos;

  /** Starts with no budget in force. */
  BudgetTrials(Site site, Runnable synchronize, IntConsumer apply) {
    this.site = site;
    this.synchronize = synchronize;
    this.apply = apply;
  }

  /** Hears of a step, on all ranks together. */
  void stepIssued() {
    if (isOver()) {
      return;
    }
    stepsInTrial++;
    if (stepsInTrial == WARM_UP_STEPS) {
      synchronize.run();
      startNanos = System.nanoTime();
    } else if (stepsInTrial == WARM_UP_STEPS + TIMED_STEPS) {
      synchronize.run();
      endTrial(System.nanoTime() - startNanos);
    }
  }

  private void endTrial(long nanos) {
    // A step is as slow as its slowest rank, and all ranks see the same figures.
    long slowest =
        site.share(Long.toString(nanos)).stream().mapToLong(Long::parseLong).max().orElseThrow();
    stepMillis.put(CANDIDATES.get(stepMillis.size()), slowest / 1e6 / TIMED_STEPS);
    stepsInTrial = 0;
    if (!isOver()) {
      apply.accept(CANDIDATES.get(stepMillis.size()));
      return;
    }
    int best = Collections.min(stepMillis.entrySet(), Map.Entry.comparingByValue()).getKey();
    apply.accept(best);
    if (site.world().rank() == 0) {
      LOG.info(
          "The fastest SM budget is {}; milliseconds a step: {}",
          name(best),
          report().get("step_ms"));
    }
  }

  private boolean isOver() {
    return stepMillis.size() == CANDIDATES.size();
  }

  static Object name(int budget) {
    return budget == Communicator.NO_BUDGET ? "unlimited" : budget;
  }

  Map<String, Object> report() {
    Map<String, Double> times = new LinkedHashMap<>();
    stepMillis.forEach((budget, millis) -> times.put(name(budget).toString(), millis));
    return new TreeMap<>(Map.of("finished", isOver(), "step_ms", times));
  }
}
