package io.zero4j.prefetch;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.NcclFeature;
import io.zero4j.runtime.device.RankLocation;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Consumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Finds the fastest SM budget by running a few steps under each, and then tries NCCL's features
 * beside it. They are the job's own first steps: a budget changes when work runs and not what it
 * computes, and the features have been checked, so nothing has to be undone.
 */
final class BudgetTrials {
  private static final Logger LOG = LoggerFactory.getLogger(BudgetTrials.class);

  private static final List<Integer> BUDGETS = SmBudget.Auto.CANDIDATES;

  /** One step connects and one captures. */
  private static final int WARM_UP_STEPS = 2;

  private static final int TIMED_STEPS = 3;

  private final RankLocation location;
  private final Runnable synchronize;
  private final Consumer<NcclSetting> apply;
  private final List<Set<NcclFeature>> features;
  private final Map<NcclSetting, Double> stepMillis = new LinkedHashMap<>();
  private NcclSetting current = new NcclSetting(BUDGETS.getFirst());
  private int stepsInTrial;
  private long startNanos;

  /** Starts with no budget in force. All ranks call this together. */
  BudgetTrials(RankLocation location, Runnable synchronize, Consumer<NcclSetting> apply) {
    this.location = location;
    this.synchronize = synchronize;
    this.apply = apply;
    features = FeatureChecks.worthTiming(location);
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
        location.share(Long.toString(nanos)).stream()
            .mapToLong(Long::parseLong)
            .max()
            .orElseThrow();
    stepMillis.put(current, slowest / 1e6 / TIMED_STEPS);
    stepsInTrial = 0;
    int done = stepMillis.size();
    NcclSetting best =
        Collections.min(stepMillis.entrySet(), Map.Entry.comparingByValue()).getKey();
    if (done < BUDGETS.size()) {
      current = new NcclSetting(BUDGETS.get(done));
    } else {
      current =
          isOver() ? best : new NcclSetting(best.budget(), features.get(done - BUDGETS.size()));
    }
    apply.accept(current);
    if (isOver() && location.world().rank() == 0) {
      LOG.info(
          "The fastest SM budget is {}; milliseconds a step: {}", best, report().get("step_ms"));
    }
  }

  private boolean isOver() {
    return stepMillis.size() == BUDGETS.size() + features.size();
  }

  static Object name(int budget) {
    return budget == Communicator.NO_BUDGET ? "unlimited" : budget;
  }

  Map<String, Object> report() {
    Map<String, Double> times = new LinkedHashMap<>();
    stepMillis.forEach((setting, millis) -> times.put(setting.toString(), millis));
    return new TreeMap<>(
        Map.of("finished", isOver(), "in_force", current.toString(), "step_ms", times));
  }
}
