package io.zero4j.config;

import static io.zero4j.config.Key.applied;
import static io.zero4j.config.Key.ignored;
import static io.zero4j.config.Schedules.PARAMS;
import static io.zero4j.config.ValueType.COUNT;
import static io.zero4j.config.ValueType.FLAG;
import static io.zero4j.config.ValueType.NOT_NEGATIVE;
import static io.zero4j.config.ValueType.SIZE;

import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Lion;
import io.zero4j.sharding.optim.UpdateRule;
import java.util.ArrayList;
import java.util.List;

/** The keys of {@code LRRangeTest} and {@code OneCycle}, and what they resolve to. */
final class CyclicSchedules {
  private static final String RANGE = PARAMS + "lr_range_test_";
  private static final String CYCLE = PARAMS + "cycle_";
  private static final String FIRST_RATE = RANGE + "min_lr";
  private static final String TOP_RATE = CYCLE + "max_lr";
  private static final String MOMENTUM = CYCLE + "momentum";
  private static final ValueType BETA =
      ValueType.number("a number from 0 to below 1", x -> x >= 0 && x < 1);
  private static final double SECOND_BETA = 0.99;

  private CyclicSchedules() {}

  static List<Key> keys() {
    List<Key> keys = new ArrayList<>(rangeKeys());
    keys.addAll(cycleKeys());
    for (String half : List.of("first", "second")) {
      keys.add(ignored(CYCLE + half + "_stair_count", SIZE, "DeepSpeed makes no stairs either"));
    }
    return keys;
  }

  private static List<Key> rangeKeys() {
    return List.of(
        applied(FIRST_RATE, NOT_NEGATIVE, "LRRangeTest: the first learning rate; by default lr"),
        applied(RANGE + "step_size", COUNT, "LRRangeTest: the steps in an interval").orElse("2000"),
        applied(
                RANGE + "step_rate",
                NOT_NEGATIVE,
                "LRRangeTest: the rise in an interval, as a multiple of the first learning rate")
            .orElse("1"),
        applied(RANGE + "staircase", FLAG, "LRRangeTest: rise only at the end of an interval")
            .orElse("false"));
  }

  private static List<Key> cycleKeys() {
    KeyCondition cycling = KeyCondition.on(MOMENTUM);
    return List.of(
        applied(
            CYCLE + "min_lr", NOT_NEGATIVE, "OneCycle: the learning rate at both ends; required"),
        applied(CYCLE + "max_lr", NOT_NEGATIVE, "OneCycle: the peak; by default lr"),
        applied(CYCLE + "first_step_size", COUNT, "OneCycle: the steps up").orElse("2000"),
        applied(CYCLE + "second_step_size", COUNT, "OneCycle: the steps down; by default as many"),
        applied(
                PARAMS + "decay_step_size",
                SIZE,
                "OneCycle: the steps in an interval after the cycle; 0 for no decay")
            .orElse("0"),
        applied(
                PARAMS + "decay_lr_rate",
                NOT_NEGATIVE,
                "OneCycle: the learning rate is then divided by 1 + this x intervals")
            .orElse("0"),
        applied(
                MOMENTUM,
                FLAG,
                "OneCycle: move Adam's beta1 against the learning rate, with beta2 at 0.99")
            .orElse("true"),
        applied(CYCLE + "min_mom", BETA, "OneCycle: beta1 at the peak").orElse("0.8").only(cycling),
        applied(CYCLE + "max_mom", BETA, "OneCycle: beta1 at both ends")
            .orElse("0.9")
            .only(cycling),
        applied(
                PARAMS + "decay_mom_rate",
                NOT_NEGATIVE,
                "OneCycle: beta1 is then multiplied by 1 + this x intervals, up to 0.999")
            .orElse("0")
            .only(cycling));
  }

  static Schedules.Resolved rangeTest(Values values) {
    allowOnly(values, rangeKeys());
    double first = Schedules.learningRate(values, FIRST_RATE);
    return new Schedules.Resolved(
        new LearningRateSchedule.RangeTest(
            first,
            values.whole(RANGE + "step_size"),
            values.number(RANGE + "step_rate"),
            values.flag(RANGE + "staircase")),
        first);
  }

  static Schedules.Resolved oneCycle(Values values) {
    allowOnly(values, cycleKeys());
    String low = CYCLE + "min_lr";
    if (!values.has(low) && !values.isRefused(low)) {
      values.refuse(Schedules.TYPE, "OneCycle needs " + low + "; give a number");
    }
    double peak = Schedules.peak(values, low, TOP_RATE);
    return new Schedules.Resolved(
        new LearningRateSchedule.OneCycle(
            values.number(low), peak, values.number(PARAMS + "decay_lr_rate"), cycle(values)),
        peak);
  }

  /** The optimizer's rule under the schedule, which may move its momentum. */
  static UpdateRule withMomentum(Values values, UpdateRule rule) {
    if (!values.word(Schedules.TYPE).equals("onecycle") || !values.flag(MOMENTUM)) {
      return rule;
    }
    if (rule instanceof Adam adam) {
      values.ignore(
          Optimizers.PARAMS + "betas", "OneCycle sets them, unless cycle_momentum is false");
      LearningRateSchedule beta1 =
          new LearningRateSchedule.CycledMomentum(
              values.number(CYCLE + "min_mom"),
              values.number(CYCLE + "max_mom"),
              values.number(PARAMS + "decay_mom_rate"),
              cycle(values));
      return new Adam(beta1, SECOND_BETA, adam.epsilon(), adam.decoupled(), adam.biasCorrection());
    }
    if (rule instanceof Lion) {
      values.refuse(
          Schedules.TYPE,
          "cycling Lion's momentum is not supported; set " + MOMENTUM + " to false");
    }
    for (String key :
        List.of(MOMENTUM, CYCLE + "min_mom", CYCLE + "max_mom", PARAMS + "decay_mom_rate")) {
      values.ignore(key, "as in DeepSpeed, only an optimizer with betas has its momentum cycled");
    }
    return rule;
  }

  private static LearningRateSchedule.Cycle cycle(Values values) {
    long up = values.whole(CYCLE + "first_step_size");
    values.fill(CYCLE + "second_step_size", up);
    return new LearningRateSchedule.Cycle(
        up, values.whole(CYCLE + "second_step_size"), values.whole(PARAMS + "decay_step_size"));
  }

  private static void allowOnly(Values values, List<Key> own) {
    Optimizers.allowOnly(
        values,
        "scheduler",
        own.stream().map(key -> key.name().substring(PARAMS.length())).toArray(String[]::new));
  }
}
