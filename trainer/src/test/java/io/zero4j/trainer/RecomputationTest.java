package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class RecomputationTest {
  private static final String JOB =
      """
      model:
        config: {model_type: llama, vocab_size: 16, max_position_embeddings: 65536, num_hidden_layers: 4,
                 num_attention_heads: 2, hidden_size: 16, intermediate_size: 64}
        recompute: false
      data: {format: random, sequence_length: 32}
      train: {steps: 3, sample_tokens: 0, export: false}
      train_micro_batch_size_per_gpu: 2
      gradient_accumulation_steps: 2
      optimizer: {type: AdamW}
      zero_optimization: {stage: 3, stage3_param_persistence_threshold: 0, stage3_max_reuse_distance: 0}
      """;
  private static final String AUTO = "--set model.recompute=auto --set model.recompute_budget=";

  @TempDir Path folder;

  @BeforeEach
  void writeJob() throws IOException {
    Files.writeString(folder.resolve("job.yaml"), JOB);
  }

  private Invocation train(String name, String options) {
    return Invocation.of(
        "train",
        folder.resolve("job.yaml"),
        "--device cpu --ranks 2 --output",
        folder.resolve(name),
        options);
  }

  private List<JsonNode> losses(String name) throws IOException {
    return Invocation.metrics(folder.resolve(name)).stream().map(row -> row.get("loss")).toList();
  }

  private JsonNode memory(String name) throws IOException {
    return Invocation.summary(folder.resolve(name)).get("memory_bytes");
  }

  @Test
  void autoRecomputesTheLeastThatFitsAndOffloadedInputsChangeNoBit() throws IOException {
    assertThat(train("kept", "--set model.recompute=auto").succeeded().err())
        .contains("model.recompute_blocks 0, model.recompute_mlps 0");
    long all = memory("kept").get("device").valueStream().mapToLong(JsonNode::asLong).sum();
    assertThat(train("auto", AUTO + (all - 1)).succeeded().err())
        .contains("model.recompute_blocks 0, model.recompute_mlps 1");
    Invocation plan =
        Invocation.of(
            "plan", folder.resolve("job.yaml"), "--device cpu --ranks 2 --json", AUTO + (all - 1));
    assertThat(Invocation.JSON.readTree(plan.succeeded().out()).get("memory_bytes"))
        .isEqualTo(memory("auto"));
    train(
            "host",
            "--set model.recompute=null --set activation_checkpointing.cpu_checkpointing=true --set runtime.graphs=true")
        .succeeded();
    assertThat(memory("host").at("/host/activations").asLong())
        .isEqualTo(3 * 2 * 32 * 16 * Float.BYTES);
    assertThat(losses("auto")).isEqualTo(losses("kept")).isEqualTo(losses("host"));
    train("refused", AUTO + 1000).refused("model.recompute_budget");
  }

  @Test
  void aPlanOffersWhatALongSequenceNeeds() {
    String options =
        "--set data.sequence_length=65536 --set model.config.intermediate_size=65536 --cluster l4 --ranks 1";
    assertThat(Invocation.of("plan", folder.resolve("job.yaml"), options).succeeded().out())
        .contains("It does not fit", "--set model.mlp_tile_tokens=8192 --set model.recompute=true");
  }
}
