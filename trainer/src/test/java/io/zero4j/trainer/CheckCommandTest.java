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
  void badArgumentsAreRefused() {
    Invocation.of("check", JOB, "--set stage").refused("KEY=VALUE");
    Invocation.of("check", JOB, "--ranks 0").refused("--ranks");
    Invocation.of("check", folder).refused("is a folder");
  }

  private Path write(String text) throws IOException {
    return Files.writeString(folder.resolve("ds.json"), text);
  }
}
