package io.zero4j.trainer.plan;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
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
  void aRecommendationKeepsTheJobsCompressionOrSaysThatItDoesNot() {
    String wide =
        """
        model: {config: {model_type: "gpt2", vocab_size: 400000, n_positions: 16, n_embd: 1024, n_layer: 1, n_head: 16}}
        data: {format: "random", sequence_length: 16}
        train: {steps: 1}
        train_micro_batch_size_per_gpu: 1
        bf16: {enabled: true}
        optimizer: {type: "AdamW"}
        runtime: {ranks_per_node: 1}
        zero_optimization: {stage: 0}
        gradient_compression: {type: "powersgd", rank: 2, start_step: 1}
        """;
    TrainingJob job = TrainingJob.of(ZeroConfig.parse(wide), 2, true);
    Cluster cluster = Cluster.named("h100-ethernet");
    Recommendation kept = Recommendation.of(job, cluster);
    assertThat(kept.plan().job().resolved().zeroPlus().compression())
        .isPresent()
        .isEqualTo(job.resolved().zeroPlus().compression());
    assertThat(kept.text()).contains("PowerSGD").doesNotContain("switches");

    // A whole replica takes over 8 GB.
    Recommendation dropped = Recommendation.of(job, cluster.with(Figure.MEMORY, 7e9));
    assertThat(dropped.text()).contains("switches the job's gradient_compression off");
    assertThat(dropped.report()).containsEntry("drops_compression", true);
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
