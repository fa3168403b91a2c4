package io.zero4j.sharding.optim;

/**
 * The learning rate as a function of the update. The warm-up schedules are DeepSpeed's, with its
 * lag: the first two updates both have the lowest rate.
 */
public interface RateSchedule {
  /** The rate of applied update number {@code update}, from 1. Skipped steps do not count. */
  double at(long update);

  /** No schedule. */
  record Constant(double rate) implements RateSchedule {
    @Override
    public double at(long update) {
      return rate;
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
  record Warmup(double low, double high, Ramp ramp) implements RateSchedule {
    @Override
    public double at(long update) {
      return low + (high - low) * ramp.at(update);
    }
  }

  /** {@code WarmupDecayLR}: back to {@code low} in a straight line. */
  record WarmupDecay(double low, double high, Ramp ramp, long totalSteps) implements RateSchedule {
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
   * {@code WarmupCosineLR}, whose first update has rate 0. The ratios are fractions of {@code
   * peak}.
   */
  record WarmupCosine(double peak, double startRatio, double endRatio, Ramp ramp, long totalSteps)
      implements RateSchedule {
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
}
