package io.zero4j.trainer.plan;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.cluster.Cluster;
import org.junit.jupiter.api.Test;

class CompressionGainsTest {
  private static final String JOB =
      """
      model: {config: {model_type: "gpt2", vocab_size: 4096, n_positions: 1024, n_embd: 1024, n_layer: 2, n_head: 16}}
      data: {format: "random", sequence_length: 1024}
      train: {steps: 20}
      train_micro_batch_size_per_gpu: 8
      bf16: {enabled: true}
      optimizer: {type: "AdamW"}
      zero_optimization: {stage: 3, mics_shard_size: 8}
      """;

  private static Plan plan(int ranks, String compression) {
    TrainingJob job =
        TrainingJob.of(
            ZeroConfig.parse(JOB + "gradient_compression: {" + compression + "}"), ranks, true);
    return Plan.of(job, Cluster.named("h100-ethernet"));
  }

  @Test
  void trafficIsThatOfTheLastStep() {
    long exact = plan(16, "type: \"none\"").traffic().crossNodeBytes();
    assertThat(plan(16, "type: \"powersgd\", start_step: 20").traffic().crossNodeBytes())
        .isLessThan(exact / 20);
    assertThat(plan(16, "type: \"powersgd\", start_step: 21").traffic().crossNodeBytes())
        .isEqualTo(exact);
  }

  @Test
  void compressionPaysOnSlowLinksAlone() {
    CompressionGains gains =
        CompressionGains.of(plan(16, "type: \"powersgd\""), false).orElseThrow();
    assertThat(gains.links().getFirst().speedups().getFirst()).isGreaterThan(10);
    assertThat(gains.links().getLast().speedups().getFirst()).isLessThan(1.2);
    assertThat(gains.text()).containsPattern("powersgd pays on links of up to 10? Gb/s a rank");
    assertThat(CompressionGains.of(plan(8, "type: \"none\""), true)).isEmpty();
  }
}
