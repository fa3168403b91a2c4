package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class Fp8TrainingTest {
  private static final String JOB =
      """
      model:
        config: {model_type: llama, vocab_size: 256, max_position_embeddings: 32, num_hidden_layers: 3,
                 num_attention_heads: 2, hidden_size: 32, intermediate_size: 64, tie_word_embeddings: true}
      data: {path: data.txt, format: text, sequence_length: 12}
      train: {steps: 4, sample_tokens: 2, export: false}
      train_micro_batch_size_per_gpu: 1
      gradient_accumulation_steps: 3
      optimizer: {type: AdamW, params: {lr: 0.01}}
      zero_optimization: {stage: 3, stage3_param_persistence_threshold: 0, stage3_max_reuse_distance: 0}
      bf16: {enabled: true}
      fp8: {enabled: true}
      """;

  @TempDir Path folder;

  @BeforeEach
  void writeJob() throws IOException {
    Files.writeString(folder.resolve("job.yaml"), JOB);
    Files.writeString(
        folder.resolve("data.txt"), "The rain in Spain stays in the plain. ".repeat(30));
  }

  private Invocation invoke(String name, String options) {
    return Invocation.of(
        "train",
        folder.resolve("job.yaml"),
        "--device cpu --output",
        folder.resolve(name),
        options);
  }

  private double[] losses(String name, String options) throws IOException {
    invoke(name, options).succeeded();
    return Invocation.metrics(folder.resolve(name)).stream()
        .mapToDouble(row -> row.get("loss").asDouble())
        .toArray();
  }

  private JsonNode summary(String name, String pointer) throws IOException {
    return Invocation.summary(folder.resolve(name)).at(pointer);
  }

  @Test
  void cachedWeightsFollowEveryUpdateAlsoInAReplay() throws IOException {
    String replayed = "--ranks 1 --set runtime.graphs=true --set fp8.cache_weights=";
    assertThat(losses("cached", replayed + true)).isEqualTo(losses("lean", replayed + false));
  }

  @Test
  void gathersInFp8SendLessAndLearnTheSame() throws IOException {
    double[] exact = losses("bf16", "--ranks 2 --set fp8.enabled=false");
    assertThat(losses("fp8", "--ranks 2")).containsExactly(exact, within(0.05)).isNotEqualTo(exact);
    String sent = "/sent_bytes_per_step/per_rank";
    assertThat(summary("fp8", sent).asDouble()).isLessThan(0.85 * summary("bf16", sent).asDouble());
  }

  @Test
  void anAdapterOverAnFp8BaseResumesOnOtherRanks() throws IOException {
    String lora = " --set model.lora.r=4 --set train.save_every=2 --set train.resume=true";
    double[] whole = losses("whole", "--ranks 1 --set gradient_accumulation_steps=2" + lora);
    String twoRanks = "--ranks 2 --set gradient_accumulation_steps=1 --set train.steps=2";
    losses("resumed", twoRanks + lora);
    assertThat(losses("resumed", "--ranks 1 --set gradient_accumulation_steps=2" + lora))
        .containsExactly(whole, within(0.01));
    assertThat(
            losses(
                "resumed",
                "--ranks 2 --set gradient_accumulation_steps=1 --set train.steps=5 --set fp8.enabled=false"
                    + lora))
        .hasSize(5);
  }

  @ParameterizedTest
  @ValueSource(strings = {"tensor_parallel.autotp_size", "sequence_parallel_size"})
  void aSplitInTilesFollowsOneRank(String split) throws IOException {
    String job =
        "--set model.lora.r=4 --set model.lora.lora_dropout=0.1 --set gradient_accumulation_steps=1 --ranks ";
    String tiles =
        " --set model.mlp_tile_tokens=4 --set activation_checkpointing.cpu_checkpointing=true";
    assertThat(losses("split", job + "2 --set " + split + "=2" + tiles))
        .containsExactly(losses("one", job + 1), within(0.02));
  }

  @ParameterizedTest
  @CsvSource({
    "--set bf16.enabled=false, bf16.enabled",
    "--set model.lora.r=4 --set model.quantize=nf4, model.quantize",
    "--ranks 2 --set zero_optimization.zero_quantized_weights=true, zero_quantized_weights"
  })
  void conflictsAreRefusedByName(String options, String other) {
    invoke("refused", options).refused("fp8.enabled", other);
  }
}
