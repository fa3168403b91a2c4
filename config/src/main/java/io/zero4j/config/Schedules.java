package io.zero4j.config;

import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.LearningRateSchedule.Ramp;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.stream.Stream;

/** Resolves the {@code scheduler} section. */
final class Schedules {
  static final String TYPE = "scheduler.type";
  static final String PARAMS = "scheduler.params.";

  private static final String LOW = PARAMS + "warmup_min_lr";
  private static final String HIGH = PARAMS + "warmup_max_lr";
  private static final String TOTAL = PARAMS + "total_num_steps";
  private static final String RATIO = PARAMS + "warmup_ratio";

  private Schedules() {}

  /**
   * A schedule.
   *
   * @param learningRate what it took as its {@link #learningRate}: its own param, or the
   *     optimizer's
   */
  record Resolved(LearningRateSchedule schedule, double learningRate) {}

  static Resolved resolve(Values values) {
    double learningRate = values.number(Optimizers.LEARNING_RATE);
    return switch (values.word(TYPE)) {
      case "warmuplr" -> {
        allowRampAnd(values, "warmup_min_lr", "warmup_max_lr");
        double peak = peak(values, LOW, HIGH);
        yield new Resolved(
            new LearningRateSchedule.Warmup(values.number(LOW), peak, ramp(values)), peak);
      }
      case "warmupdecaylr" -> {
        allowRampAnd(values, "warmup_min_lr", "warmup_max_lr", "total_num_steps");
        double peak = peak(values, LOW, HIGH);
        yield new Resolved(
            new LearningRateSchedule.WarmupDecay(
                values.number(LOW), peak, ramp(values), total(values)),
            peak);
      }
      case "warmupcosinelr" -> {
        allowRampAnd(values, "warmup_min_ratio", "cos_min_ratio", "total_num_steps");
        yield new Resolved(
            new LearningRateSchedule.WarmupCosine(
                learningRate,
                values.number(PARAMS + "warmup_min_ratio"),
                values.number(PARAMS + "cos_min_ratio"),
                ramp(values),
                total(values)),
            learningRate);
      }
      case "warmupstabledecaylr" -> stableDecay(values);
      case "lrrangetest" -> CyclicSchedules.rangeTest(values);
      case "onecycle" -> CyclicSchedules.oneCycle(values);
      default -> {
        if (values.under(PARAMS).stream().anyMatch(param -> !param.isNull())) {
          values.refuse(TYPE, "missing, but scheduler.params needs it; name one, such as WarmupLR");
        }
        yield new Resolved(new LearningRateSchedule.Constant(learningRate), learningRate);
      }
    };
  }

  /**
   * The value of the param that takes the place of the optimizer's learning rate in a schedule. It
   * is that learning rate, unless the same file or a later one says otherwise.
   */
  static double learningRate(Values values, String param) {
    double optimizers = values.number(Optimizers.LEARNING_RATE);
    values.fill(param, optimizers);
    if (Double.compare(values.number(param), optimizers) == 0) {
      return optimizers;
    }
    if (values.has(Optimizers.LEARNING_RATE)
        && values.layer(Optimizers.LEARNING_RATE) > values.layer(param)) {
      values.ignore(param, "it gives way to the later " + Optimizers.LEARNING_RATE);
      return optimizers;
    }
    values.ignore(Optimizers.LEARNING_RATE, "the scheduler takes " + param + " in its place");
    values.note(
        "Learning rate: %s is %s, and takes the place of lr"
            .formatted(param, values.number(param)));
    return values.number(param);
  }

  /** The {@link #learningRate} at the top of a schedule that starts from the param {@code low}. */
  static double peak(Values values, String low, String high) {
    double peak = learningRate(values, high);
    if (!values.has(high) && !values.isRefused(high) && values.number(low) > peak) {
      values.refuse(
          low, "it is above the peak, which is the optimizer's lr, " + peak + "; lower it");
    }
    return peak;
  }

  /** Refuses all params but those of the warm-up's {@link #ramp} and {@code others}. */
  private static void allowRampAnd(Values values, String... others) {
    Optimizers.allowOnly(
        values,
        "scheduler",
        Stream.concat(
                Stream.of("warmup_num_steps", "warmup_ratio", "warmup_type"), Stream.of(others))
            .toArray(String[]::new));
  }

  private static Resolved stableDecay(Values values) {
    allowRampAnd(values, "warmup_min_lr", "warmup_max_lr", "decay_ratio", "total_num_steps");
    long total = total(values);
    Ramp ramp = ramp(values);
    long decay = Math.max(1, share(values, PARAMS + "decay_ratio", total));
    if (total > 0 && ramp.steps() + decay > total) {
      values.note(
          "warning: the decay starts before the warm-up reaches the full rate: shorten one of them");
    }
    double peak = peak(values, LOW, HIGH);
    return new Resolved(
        new LearningRateSchedule.WarmupStableDecay(
            new LearningRateSchedule.Warmup(values.number(LOW), peak, ramp), decay, total),
        peak);
  }

  /** In decimal, so that 0.07 of 100 steps are not 8. */
  private static long share(Values values, String ratio, long steps) {
    return BigDecimal.valueOf(values.number(ratio))
        .multiply(BigDecimal.valueOf(steps))
        .setScale(0, RoundingMode.CEILING)
        .longValue();
  }

  private static void fillFromRatio(Values values, String steps) {
    if (values.has(steps)) {
      values.refuse(RATIO, steps + " gives the length of the warm-up already; keep one");
    } else if (!values.has(TOTAL) && values.context().isLibrary()) {
      values.refuse(RATIO, "only the train command knows the length of the run; give " + steps);
    } else {
      values.fill(
          steps,
          share(values, RATIO, values.has(TOTAL) ? values.whole(TOTAL) : values.steps().orElse(0)));
    }
  }

  private static Ramp ramp(Values values) {
    String steps = PARAMS + "warmup_num_steps";
    String shape = PARAMS + "warmup_type";
    if (values.has(RATIO)) {
      fillFromRatio(values, steps);
    } else if (values.isAuto(steps)) {
      values.fill(steps, 2);
    }
    Ramp ramp = new Ramp(values.whole(steps), values.word(shape).equals("linear"));
    values.note(
        "Warm-up: %s over %s steps%s; as in DeepSpeed, the schedule starts with the third step"
            .formatted(
                ramp.linear() ? "linear" : "logarithmic",
                ramp.steps(),
                values.has(shape) ? "" : " (the default; warmup_type linear changes it)"));
    if (values.steps().isPresent() && values.steps().getAsInt() <= ramp.steps()) {
      String early =
          "the run ends at step %s, before the warm-up reaches the full rate"
              .formatted(values.steps().getAsInt());
      // In a file written for DeepSpeed, leaving the key out is a way to ask for its default.
      boolean unasked =
          !values.has(steps)
              && !values.has(RATIO)
              && !values.isAuto(steps)
              && values.merged().layers().get(values.layer(TYPE)).isOwn();
      if (unasked) {
        values.refuse(
            TYPE,
            "%s, which takes %s steps by default; set %s".formatted(early, ramp.steps(), steps));
      } else {
        values.note("warning: %s: lower %s, or train for longer".formatted(early, steps));
      }
    }
    return ramp;
  }

  private static long total(Values values) {
    if (values.isAuto(TOTAL)) {
      if (values.steps().isPresent()) {
        values.fill(TOTAL, values.steps().getAsInt());
      } else if (values.context().isLibrary()) {
        values.refuse(
            TOTAL,
            "\"auto\" stands for train.steps, which only the train command reads; give a number");
      }
    } else if (!values.has(TOTAL) && !values.isRefused(TOTAL)) {
      values.refuse(
          TYPE,
          values.get(TYPE).asText()
              + " needs "
              + TOTAL
              + "; give a number, or \"auto\" for train.steps");
    }
    return values.whole(TOTAL);
  }
}
