package io.zero4j.sharding.optim;

/**
 * The learning rate as a function of the update. The warm-up schedules are DeepSpeed's, with its
 * lag: the first two updates both have the lowest learning rate.
 */
public interface LearningRateSchedule {
  /**
   * The learning rate of applied update number {@code update}, from 1. Skipped steps do not count.
   */
  double at(long update);

  /** No schedule. */
  record Constant(double learningRate) implements LearningRateSchedule {
    @Override
    public double at(long update) {
      return learningRate;
    }
  }

  /**
   * A rise from 0 to 1 over {@code steps}, which is at least 2: logarithmic unless {@code linear}.
   */
  record Ramp(long steps, boolean linear) {
    public Ramp {
      steps = Math.max(2, steps);
    }

    double at(long update) {
      long index = Math.clamp(update - 2, 0, steps);
      return index == steps
          ? 1
          : linear ? (double) index / steps : Math.log(index + 1.0) / Math.log((double) steps);
    }

    /** The updates since the top of the ramp; negative on it. */
    long past(long update) {
      return update - 2 - steps;
    }
  }

  /** {@code WarmupLR}. */
  record Warmup(double low, double high, Ramp ramp) implements LearningRateSchedule {
    @Override
    public double at(long update) {
      return low + (high - low) * ramp.at(update);
    }
  }

  /** {@code WarmupDecayLR}: back to {@code low} in a straight line. */
  record WarmupDecay(double low, double high, Ramp ramp, long totalSteps)
      implements LearningRateSchedule {
    @Override
    public double at(long update) {
      long span = totalSteps - ramp.steps();
      long past = ramp.past(update);
      return low
          + (high - low)
              * (past < 0
                  ? ramp.at(update)
                  : Math.max(0, (double) (span - past) / Math.max(1, span)));
    }
  }

  /**
   * {@code WarmupCosineLR}, whose first update has learning rate 0. The ratios are fractions of
   * {@code peak}.
   */
  record WarmupCosine(double peak, double startRatio, double endRatio, Ramp ramp, long totalSteps)
      implements LearningRateSchedule {
    @Override
    public double at(long update) {
      long past = ramp.past(update);
      if (past < 0) {
        return update == 1 ? 0 : peak * (startRatio + (1 - startRatio) * ramp.at(update));
      }
      double progress = Math.min(1, (past + 1.0) / Math.max(1, totalSteps - ramp.steps()));
      return peak * (endRatio + (1 - endRatio) * (1 + Math.cos(Math.PI * progress)) / 2);
    }
  }

  /** {@code WarmupStableDecayLR}: {@code warmup}, then a straight fall over the last steps. */
  record WarmupStableDecay(Warmup warmup, long decaySteps, long totalSteps)
      implements LearningRateSchedule {
    @Override
    public double at(long update) {
      double left = Math.clamp((totalSteps + 1.0 - (double) update) / (double) decaySteps, 0, 1);
      return warmup.low() + (warmup.at(update) - warmup.low()) * left;
    }
  }

  /** {@code LRRangeTest}: a rise by {@code rise} times {@code low} in each {@code interval}. */
  record RangeTest(double low, long interval, double rise, boolean stairs)
      implements LearningRateSchedule {
    @Override
    public double at(long update) {
      double intervals = (update - 1.0) / (double) interval;
      return low * (1 + rise * (stairs ? Math.floor(intervals) : intervals));
    }
  }

  /** From 0 to 1 and back, and then intervals of decay, unless their length is 0. */
  record Cycle(long up, long down, long decayInterval) {
    double height(long update) {
      double done = update - 1.0;
      return Math.max(
          0, Math.min(done / (double) up, ((double) (up + down) - done) / (double) down));
    }

    double intervalsPast(long update) {
      return decayInterval == 0
          ? 0
          : (double) Math.max(0, update - 1 - up - down) / (double) decayInterval;
    }
  }

  /** {@code OneCycle}. */
  record OneCycle(double low, double high, double decay, Cycle cycle)
      implements LearningRateSchedule {
    @Override
    public double at(long update) {
      return (low + (high - low) * cycle.height(update))
          / (1 + decay * cycle.intervalsPast(update));
    }
  }

  /**
   * The momentum of {@code OneCycle}, which moves against its learning rate and never grows to 1.
   */
  record CycledMomentum(double low, double high, double growth, Cycle cycle)
      implements LearningRateSchedule {
    @Override
    public double at(long update) {
      double grown = high * (1 + growth * cycle.intervalsPast(update));
      return Math.min(grown, Math.max(high, 0.999)) - (high - low) * cycle.height(update);
    }
  }
}
