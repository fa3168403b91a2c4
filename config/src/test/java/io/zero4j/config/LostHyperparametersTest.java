package io.zero4j.config;

import static io.zero4j.config.Configs.BATCH;
import static io.zero4j.config.Configs.CPU;
import static io.zero4j.config.Configs.JOB;
import static io.zero4j.config.Configs.assertRefused;
import static io.zero4j.config.Configs.job;
import static io.zero4j.config.Configs.of;
import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class LostHyperparametersTest {
  private static final String DEEPSPEED = "zero_optimization: {stage: 2}\n";

  @ParameterizedTest
  @CsvSource({
    "weight_decay, optimizer.params.weight_decay",
    "warmup_steps, scheduler.params.warmup_num_steps",
    "lora_r, model.lora.r",
    "max_grad_norm, gradient_clipping"
  })
  void aDeepSpeedFileBesideAJobLosesNone(String theirs, String ours) {
    assertRefused(job(DEEPSPEED + theirs + ": 2"), CPU, theirs, ours);
  }

  @Test
  void aRateIsNotLeftToTheDefault() {
    String file = DEEPSPEED + "learning_rate: 2e-5";
    assertRefused(of(JOB, BATCH, "optimizer.params.lr: null", file), CPU, "optimizer.params.lr");
    assertThat(of(JOB, BATCH, "optimizer.params.lr: 1e-4", file).review(CPU).refused()).isEmpty();
  }

  @Test
  void aProgramOfTheUsersMayReadThem() {
    MergedConfig config = of(BATCH, DEEPSPEED + "learning_rate: 2e-5, max_grad_norm: 2");
    assertThat(config.review(Context.library(1, false)).refused()).isEmpty();
  }
}
