package io.zero4j.engine.config;

import io.zero4j.sharding.optim.RateSchedule;
import io.zero4j.sharding.optim.RateSchedule.Ramp;

/** Resolves the {@code scheduler} section. */
final class Schedules {
  static final String TYPE = "scheduler.type";
  static final String PARAMS = "scheduler.params.";

  private static final String LOW = PARAMS + "warmup_min_lr";
  private static final String HIGH = PARAMS + "warmup_max_lr";
  private static final String TOTAL = PARAMS + "total_num_steps";

  private Schedules() {}

  static RateSchedule resolve(Values values) {
    double rate = values.number(Optimizers.RATE);
    return switch (values.word(TYPE)) {
      case "warmuplr" -> {
        Optimizers.allowOnly(
            values,
            "scheduler",
            "warmup_num_steps",
            "warmup_type",
            "warmup_min_lr",
            "warmup_max_lr");
        yield new RateSchedule.Warmup(values.number(LOW), peak(values, rate), ramp(values));
      }
      case "warmupdecaylr" -> {
        Optimizers.allowOnly(
            values,
            "scheduler",
            "warmup_num_steps",
            "warmup_type",
            "warmup_min_lr",
            "warmup_max_lr",
            "total_num_steps");
        yield new RateSchedule.WarmupDecay(
            values.number(LOW),
            peak(values, values.isAuto(HIGH) ? rate : 1e-3),
            ramp(values),
            total(values));
      }
      case "warmupcosinelr" -> {
        Optimizers.allowOnly(
            values,
            "scheduler",
            "warmup_num_steps",
            "warmup_type",
            "warmup_min_ratio",
            "cos_min_ratio",
            "total_num_steps");
        yield new RateSchedule.WarmupCosine(
            rate,
            values.number(PARAMS + "warmup_min_ratio"),
            values.number(PARAMS + "cos_min_ratio"),
            ramp(values),
            total(values));
      }
      case "lrrangetest" -> Cycles.rangeTest(values);
      case "onecycle" -> Cycles.oneCycle(values);
      default -> {
        if (values.under(PARAMS).stream().anyMatch(param -> !param.isNull())) {
          values.refuse(TYPE, "missing, but scheduler.params needs it; name one, such as WarmupLR");
        }
        yield new RateSchedule.Constant(rate);
      }
    };
  }

  private static double peak(Values values, double fallback) {
    values.fill(HIGH, fallback);
    double peak = values.number(HIGH);
    if (Double.compare(peak, values.number(Optimizers.RATE)) != 0 && !values.isRefused(HIGH)) {
      values.ignore(
          Optimizers.RATE,
          "the scheduler sets the rate, and peaks at warmup_max_lr, "
              + (values.has(HIGH) ? "" : "by default ")
              + peak);
    }
    return peak;
  }

  private static Ramp ramp(Values values) {
    String steps = PARAMS + "warmup_num_steps";
    String shape = PARAMS + "warmup_type";
    if (values.isAuto(steps)) {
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
      values.note(
          "warning: the run ends at step %s, before the warm-up reaches the full rate: lower %s, or train for longer"
              .formatted(values.steps().getAsInt(), steps));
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
