package io.zero4j.config;

import static io.zero4j.config.Configs.BATCH;
import static io.zero4j.config.Configs.CPU;
import static io.zero4j.config.Configs.JOB;
import static io.zero4j.config.Configs.assertRefused;
import static io.zero4j.config.Configs.job;
import static io.zero4j.config.Configs.of;
import static io.zero4j.config.Configs.row;
import static io.zero4j.config.Configs.sharding;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.sharding.optim.LearningRateSchedule;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A run trains at the learning rate that the user gave last. */
class LearningRatesTest {
  private static final String LEARNING_RATE = "optimizer: {params: {lr: 1e-5}}\n";

  private static void assertPeak(double expected, String... files) {
    LearningRateSchedule schedule = sharding(files).optimizer().learningRate();
    assertThat(LongStream.rangeClosed(1, 20).mapToDouble(schedule::at).max().orElseThrow())
        .isCloseTo(expected, within(1e-12));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      WarmupLR      | warmup_num_steps: 2                       | warmup_max_lr
      WarmupDecayLR | warmup_num_steps: 2, total_num_steps: 20  | warmup_max_lr
      OneCycle      | cycle_min_lr: 0, cycle_first_step_size: 4 | cycle_max_lr
      LRRangeTest   | lr_range_test_step_rate: 0                | lr_range_test_min_lr
      """)
  void aScheduleTakesTheOptimizersRateUnlessItsOwnIsAsLate(String type, String params, String own) {
    String plain = "scheduler: {type: \"%s\", params: {%s}}".formatted(type, params);
    String with = plain.replace("}}", ", " + own + ": %s}}");
    assertPeak(1e-5, LEARNING_RATE + plain);
    assertPeak(1e-5, LEARNING_RATE, with.formatted("\"auto\""));
    assertPeak(1e-5, with.formatted(0.5), LEARNING_RATE);
    assertPeak(0.5, LEARNING_RATE, with.formatted(0.5));
    assertPeak(0.5, LEARNING_RATE + with.formatted(0.5));
    assertThat(row(Optimizers.LEARNING_RATE, LEARNING_RATE, with.formatted(0.5)).reason())
        .contains(own);
  }

  @Test
  void warmUpAndDecayAreFractionsOfTheRun() {
    String file =
        "optimizer: {params: {lr: 8}}\nscheduler: {type: \"WarmupStableDecayLR\", params: {total_num_steps: 12, warmup_ratio: 0.3, decay_ratio: 0.3, warmup_type: \"linear\"}}";
    assertThat(
            LongStream.rangeClosed(1, 13)
                .mapToDouble(sharding(file).optimizer().learningRate()::at)
                .toArray())
        .containsExactly(0, 0, 2, 4, 6, 8, 8, 8, 8, 6, 4, 2, 0);
    assertRefused(
        job(file, "scheduler: {params: {warmup_num_steps: 3}}"), CPU, "warmup_ratio", "keep one");
  }

  @Test
  void aWarmUpThatWouldStartAboveThatRateIsRefused() {
    String file = "scheduler: {type: \"WarmupLR\", params: {warmup_min_lr: 1e-4}}";
    assertRefused(job(file, LEARNING_RATE), CPU, "warmup_min_lr", "above the peak");
  }

  @Test
  void autoIsTheEarlierRateOrThatOfTransformers() {
    String auto = "optimizer: {params: {lr: \"auto\"}}";
    assertPeak(1e-5, LEARNING_RATE, auto);
    assertPeak(5e-5, auto);
    assertPeak(5e-5, auto, "scheduler: {type: \"WarmupLR\", params: {warmup_num_steps: 2}}");
  }

  @Test
  void anotherOptimizerKeepsTheRate() {
    assertPeak(1e-5, LEARNING_RATE, "optimizer: {type: \"Adam\"}");
  }

  @Test
  void aJobThatWouldEndWithinTheDefaultWarmUpIsRefused() {
    String job = JOB + "scheduler: {type: \"WarmupLR\"}";
    assertRefused(of(job, BATCH), CPU, "warmup_num_steps", "ends at step 20");
    assertThat(of(job, BATCH, "train: {steps: 1001}").review(CPU).refused()).isEmpty();
  }
}
