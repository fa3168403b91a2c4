package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class CheckCommandTest {
  private static final Path JOB = Invocation.reference("gpt2-adamw").resolve("job.json");

  @TempDir Path folder;

  @Test
  void jsonHoldsEachKeyAndTheEnginesNotes() throws IOException {
    Path file =
        write(
            """
        zero_optimization: {stage: 3, reduce_bucket_size: "auto", stage3_max_live_parameters: 1,
          stage3_param_persistence_threshold: 0}
        save_path: "out"
        """);
    Invocation check =
        Invocation.of("check", JOB, file, "--ranks 2 --device cpu --json").succeeded();
    JsonNode report = Invocation.JSON.readTree(check.out());
    int hidden =
        Invocation.JSON
            .readTree(JOB.resolveSibling("model/config.json").toFile())
            .get("n_embd")
            .asInt();

    assertThat(report.at("/keys/zero_optimization.stage/effect").asText()).isEqualTo("applied");
    assertThat(report.at("/keys/zero_optimization.reduce_bucket_size/effect").asText())
        .isEqualTo("resolved");
    assertThat(report.at("/keys/zero_optimization.reduce_bucket_size/value").asInt())
        .isEqualTo(hidden * hidden);
    assertThat(report.at("/keys/save_path/reason").asText()).contains("not a key");
    assertThat(report.get("notes").toString())
        .contains(
            "global 24 = micro-batch 2 x accumulation 6 x 2 ranks",
            "Prefetch depth",
            "is raised from 1");
    assertThat(check.err()).contains("warning: ignored save_path");
  }

  @Test
  void aDeepSpeedFileIsCheckedWithoutAModel() throws IOException {
    Path file = write("train_batch_size: auto\nbf16: {enabled: \"auto\"}");
    assertThat(Invocation.of("check", file, "--device cuda").succeeded().out())
        .containsPattern("bf16.enabled +true +resolved")
        .contains("which means 1.0", "part of a job");
  }

  @Test
  void checkAndTrainRefuseWithTheSameList() throws IOException {
    Path file = write("zero_optimization: {stage: 4}\nfp16: {enable: true}\ntrain_batch_size: 7");
    Invocation check = Invocation.of("check", JOB, file, "--ranks 2 --device cpu --json");
    Invocation train =
        Invocation.of("train", JOB, file, "--ranks 2 --device cpu --output", folder.resolve("run"));

    check.refused(
        "ds.json line 1: zero_optimization.stage",
        "ds.json line 2: fp16.enable",
        "ds.json line 3: train_batch_size");
    train.refused("the config is refused");
    assertThat(check.err()).endsWith(train.err());
    assertThat(Invocation.JSON.readTree(check.out()).at("/keys/fp16.enable/effect").asText())
        .isEqualTo("refused");
  }

  @Test
  void aModelThatCannotBeLoadedIsRefusedAfterTheTable() {
    Invocation check = Invocation.of("check", JOB, "--set model.preset=gpt9");
    check.refused("gpt9", "gpt2-124m");
    assertThat(check.out()).contains("train.steps");
  }

  @Test
  void inlineKeysThatTheModelDoesNotReadAreListedAsIgnored() throws IOException {
    Path file =
        write(
            """
        model: {config: {model_type: "llama", vocab_size: 256, hidden_size: 8, intermediate_size: 8,
          num_attention_heads: 1, num_hidden_layers: 1, max_position_embeddings: 64, eos_token_id: 1,
          rope_scaling: {type: "linear", factor: 2, beta_fast: 32}, id2label: {"0": "a"}, use_cache: true}}
        """);
    Invocation check = Invocation.of("check", JOB, file, "--device cpu --json").succeeded();
    assertThat(Invocation.JSON.readTree(check.out()).get("keys").properties())
        .filteredOn(key -> key.getKey().startsWith("model.config."))
        .filteredOn(key -> !key.getValue().get("effect").asText().equals("applied"))
        .extracting(key -> key.getKey().replace("model.config.", ""))
        .containsExactly("rope_scaling.beta_fast", "id2label.0", "use_cache");
    assertThat(check.err()).containsOnlyOnce("ignored");
  }

  @Test
  void badArgumentsAreRefused() {
    Invocation.of("check", JOB, "--set stage").refused("KEY=VALUE");
    Invocation.of("check", JOB, "--ranks 0").refused("--ranks");
    Invocation.of("check", folder).refused("is a folder");
  }

  private Path write(String text) throws IOException {
    return Files.writeString(folder.resolve("ds.json"), text);
  }
}
