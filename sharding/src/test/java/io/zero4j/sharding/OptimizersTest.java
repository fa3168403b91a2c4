package io.zero4j.sharding;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.runtime.DataType;
import io.zero4j.sharding.optim.Adagrad;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Lion;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.testing.EveryStage;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.List;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Rules, schedules, groups and clipping, against their textbook formulas. */
class OptimizersTest {
  private static final LearningRateSchedule.Ramp LOG = new LearningRateSchedule.Ramp(4, false);

  static List<UpdateRule> rules() {
    return List.of(
        new Adam(0.9, 0.95, 1e-6, true, true),
        new Adam(0.8, 0.99, 1e-4, false, false),
        new Sgd(0, 0, false),
        new Sgd(0.9, 0.2, false),
        new Sgd(0.9, 0, true),
        new Lion(0.9, 0.99),
        new Adagrad(1e-5, 0.1, 1e-4));
  }

  @ParameterizedTest
  @MethodSource("rules")
  void everyRuleMatchesUnderAScheduleWithDecayAndClipping(UpdateRule rule) {
    new Trial(Toy.tied(), 3, 3)
        .steps(7)
        .clipNorm(0.05)
        .optimizer(rule, new LearningRateSchedule.WarmupDecay(0.001, 0.02, LOG, 7), 0.1)
        .assertMatches();
  }

  @EveryStage
  void groupsKeepTheirRateAndDecayAcrossShards(int stage) {
    ParameterGroup quick = ParameterGroup.DEFAULT.withRateFactor(3).withWeightDecay(0);
    Toy toy =
        new Toy(
            List.of(
                Toy.unit(
                    "u",
                    Toy.parameter("a", 300),
                    Toy.parameter("b", 200).inGroup(quick),
                    Toy.parameter("c", 10),
                    Toy.parameter("d", 1).inGroup(quick))));
    new Trial(toy, stage, 4)
        .steps(6)
        .accumulation(2)
        .optimizer(new Sgd(0.5, 0, false), new LearningRateSchedule.Warmup(0.01, 0.2, LOG), 0.2)
        .assertMatches();
  }

  @EveryStage
  void theNormCountsEachValueOnceWhenShardsAreEmpty(int stage) {
    Toy toy =
        new Toy(
            List.of(
                Toy.unit("tied", Toy.parameter("w", 5)).withBackwardUses(2),
                Toy.unit("u", Toy.parameter("v", 2))),
            List.of(0, 1, 0));
    Trial trial = new Trial(toy, stage, 4).clipNorm(1e-3);
    assertThat(trial.reference().history().norms()).allMatch(norm -> norm > 1e-3);
    trial.loop().assertMatches(trial.reference(), 1e-4);
    trial.precision(Trial.mixed(DataType.FP16, LossScaling.fixed(256))).assertMatches();
  }

  @Test
  void theWarmUpsGiveDeepSpeedsRates() {
    assertThat(rates(new LearningRateSchedule.Warmup(0, 1, LOG)))
        .containsExactly(new double[] {0, 0, 0.5, 0.7925, 1, 1, 1, 1}, within(1e-4));
    LearningRateSchedule.Ramp linear = new LearningRateSchedule.Ramp(4, true);
    assertThat(rates(new LearningRateSchedule.WarmupDecay(0, 1, linear, 8)))
        .containsExactly(0, 0, 0.25, 0.5, 0.75, 1, 0.75, 0.5);
    assertThat(rates(new LearningRateSchedule.WarmupCosine(2, 0.5, 0.1, linear, 6)))
        .containsExactly(new double[] {0, 1, 1.25, 1.5, 1.75, 1.1, 0.2, 0.2}, within(1e-9));
  }

  private static double[] rates(LearningRateSchedule schedule) {
    return LongStream.rangeClosed(1, 8).mapToDouble(schedule::at).toArray();
  }
}
