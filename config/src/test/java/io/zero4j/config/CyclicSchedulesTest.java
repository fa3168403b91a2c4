package io.zero4j.config;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Optimizer;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CyclicSchedulesTest {
  private static final String ONE_CYCLE =
      "scheduler: {type: \"OneCycle\", params: {cycle_min_lr: 1, cycle_max_lr: 3, cycle_first_step_size: 2, cycle_second_step_size: 4, decay_step_size: 2, decay_lr_rate: 2, decay_mom_rate: 0.1}}";

  private static double[] first(int count, LearningRateSchedule schedule) {
    return LongStream.rangeClosed(1, count).mapToDouble(schedule::at).toArray();
  }

  @Test
  void oneCycleRisesFallsAndDecaysWithMomentumAgainstIt() {
    Optimizer optimizer = Configs.sharding(ONE_CYCLE).optimizer();
    assertThat(first(9, optimizer.learningRate()))
        .containsExactly(new double[] {1, 2, 3, 2.5, 2, 1.5, 1, 0.5, 1 / 3.0}, within(1e-12));
    Adam adam = (Adam) optimizer.rule();
    assertThat(first(10, adam.momentum()))
        .containsExactly(
            new double[] {0.9, 0.85, 0.8, 0.825, 0.85, 0.875, 0.9, 0.945, 0.99, 0.999},
            within(1e-12));
    assertThat(adam.beta2()).isEqualTo(0.99);
    assertThat(
            Configs.sharding(ONE_CYCLE, "scheduler: {params: {cycle_momentum: false}}")
                .optimizer()
                .rule())
        .isEqualTo(Configs.sharding().optimizer().rule());
  }

  @Test
  void oneCycleNamesWhatItLacks() {
    Configs.assertRefused(
        Configs.job("scheduler: {type: \"OneCycle\"}"), Configs.CPU, "cycle_min_lr");
    Configs.assertRefused(
        Configs.job(ONE_CYCLE, "optimizer: {type: \"Lion\"}"), Configs.CPU, "cycle_momentum");
  }

  @ParameterizedTest
  @CsvSource({"false, 2, 4", "true, 1, 3"})
  void theRangeTestRisesSmoothlyOrInStairs(boolean stairs, double second, double fourth) {
    String file =
        "scheduler: {type: \"LRRangeTest\", params: {lr_range_test_min_lr: 1, lr_range_test_step_size: 2, lr_range_test_step_rate: 2, lr_range_test_staircase: %s}}";
    assertThat(first(4, Configs.sharding(file.formatted(stairs)).optimizer().learningRate()))
        .containsExactly(1, second, 3, fourth);
  }
}
