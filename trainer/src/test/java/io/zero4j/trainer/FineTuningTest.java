package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.Models;
import io.zero4j.trainer.TensorBoardEvents.Scalar;
import io.zero4j.trainer.data.Tokenizers;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import javax.xml.parsers.DocumentBuilderFactory;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FineTuningTest {
  private static final String JOB =
      """
      model:
        config: {model_type: llama, vocab_size: 300, max_position_embeddings: 32, num_hidden_layers: 2,
                 num_attention_heads: 2, num_key_value_heads: 1, hidden_size: 16, intermediate_size: 24,
                 attention_dropout: 0.1}
      data: {path: data.jsonl, prompt: q, completion: a, tokenizer: words, cache: cache, sequence_length: 12}
      train: {steps: 6, sample_tokens: 0}
      train_batch_size: 6
      train_micro_batch_size_per_gpu: 1
      optimizer: {type: AdamW, params: {lr: 0.02, eps: 1e-5}}
      zero_optimization: {stage: 3, stage3_param_persistence_threshold: 0, stage3_max_reuse_distance: 0}
      """;

  @TempDir Path folder;

  @BeforeEach
  void writeJob() throws IOException {
    Files.writeString(folder.resolve("job.yaml"), JOB);
    Tokenizers.byteLevel(folder.resolve("words"));
    Files.writeString(folder.resolve("words/tokenizer_config.json"), "{}");
    Files.write(
        folder.resolve("data.jsonl"),
        IntStream.range(0, 20)
            .mapToObj(
                i -> "{\"q\": \"%s\", \"a\": \"%s\"}".formatted(i % 4, "wxyz".substring(i % 4)))
            .toList());
  }

  private Invocation train(String name, String options) {
    return Invocation.of(
            "train",
            folder.resolve("job.yaml"),
            "--device cpu --output",
            folder.resolve(name),
            options)
        .succeeded();
  }

  private double[] figures(String run, String file, String field) throws IOException {
    List<String> lines = Files.readAllLines(folder.resolve(run).resolve(file));
    double[] values = new double[lines.size()];
    for (int i = 0; i < values.length; i++) {
      values[i] = Invocation.JSON.readTree(lines.get(i)).get(field).asDouble();
    }
    return values;
  }

  private double[] losses(String run) throws IOException {
    return figures(run, "metrics.jsonl", "loss");
  }

  @Test
  void tokensWeighTheSameHoweverTheyAreSharedOutAndEvaluationDisturbsNothing() throws IOException {
    train("one", "--set data.holdout=7 --set train_micro_batch_size_per_gpu=6");
    train("three", "--set data.holdout=7 --ranks 3");
    train("often", "--set data.holdout=7 --ranks 3 --set train.eval_every=1");
    assertThat(losses("three"))
        .containsExactly(losses("one"), within(1e-5))
        .isEqualTo(losses("often"));
    assertThat(folder.resolve("often/model/model.safetensors"))
        .hasSameBinaryContentAs(folder.resolve("three/model/model.safetensors"));
    assertThat(Invocation.summary(folder.resolve("often")).get("replayed").asBoolean()).isTrue();
    assertThat(figures("three", "eval.jsonl", "loss"))
        .containsExactly(figures("one", "eval.jsonl", "loss"), within(1e-5));
    assertThat(figures("often", "eval.jsonl", "step")).containsExactly(0, 1, 2, 3, 4, 5, 6);
    // The last seven completions and their ends.
    assertThat(figures("often", "eval.jsonl", "tokens")).containsOnly(4 + 3 + 2 + 5 + 4 + 3 + 2);
  }

  @Test
  void theModelLearnsAndTheSampleShowsIt() throws Exception {
    Invocation run =
        train(
            "run",
            "--set train.steps=null --set train.epochs=15 --set train_micro_batch_size_per_gpu=3 --ranks 2 --set train.sample_tokens=9 --set train.sample_prompt=\"1\" --set scheduler.type=WarmupDecayLR --set scheduler.params={\"total_num_steps\":\"auto\",\"warmup_max_lr\":0.03,\"warmup_num_steps\":2}");
    assertThat(losses("run")).hasSize(15 * 20 / 6);
    assertThat(figures("run", "metrics.jsonl", "lr")[49]).isCloseTo(0.03 * 2 / 48, within(1e-9));
    assertThat(run.err()).contains("Generated: xyz\n");
    assertThat(folder.resolve("run/sample.txt")).hasContent("1xyz");
    assertThat(
            DocumentBuilderFactory.newInstance()
                .newDocumentBuilder()
                .parse(folder.resolve("run/plot.svg").toFile())
                .getElementsByTagName("polyline")
                .getLength())
        .isEqualTo(3);
  }

  @Test
  void aShardedExportCarriesItsTokenizerAndLoadsAtTheLossThatWasReported() throws IOException {
    String common = "--set bf16.enabled=true --set data.holdout=4 ";
    train(
        "first",
        common
            + "--set train.export_dtype=bf16 --set train.export_shard_bytes=10000 --set train.save_every=6");
    Path model = folder.resolve("first/model");
    assertThat(model.toFile().list())
        .contains(
            "model.safetensors.index.json",
            "model-00001-of-00003.safetensors",
            "tokenizer.json",
            "tokenizer_config.json")
        .doesNotContain("model.safetensors");
    assertThat(model.resolve("config.json")).content().contains("bfloat16");
    train("second", common + "--set data.tokenizer=null --set model.path=" + model);
    assertThat(figures("second", "eval.jsonl", "loss")[0])
        .isEqualTo(figures("first", "eval.jsonl", "loss")[1]);
    Invocation.of(
            "export",
            folder.resolve("first/checkpoints/step-6"),
            folder.resolve("again"),
            "--dtype bf16 --shard-bytes 10000")
        .succeeded();
    for (String name : model.toFile().list()) {
      assertThat(folder.resolve("again").resolve(name)).hasSameBinaryContentAs(model.resolve(name));
    }
  }

  @Test
  void frozenWeightsCostNoStateAndUndecayedOnesDoNotShrink() throws IOException {
    String decaying =
        "--ranks 2 --set model.recompute=true --set optimizer.params.weight_decay=10 ";
    train("all", decaying);
    train(
        "some",
        decaying
            + "--set model.freeze=[\"embed_tokens\",\"layers.0\",\"k_proj\"] --set model.no_decay=*norm");
    JsonNode all = Invocation.summary(folder.resolve("all")).at("/memory_bytes/device");
    JsonNode some = Invocation.summary(folder.resolve("some")).at("/memory_bytes/device");
    for (String category : List.of("optimizer", "gradients")) {
      assertThat(some.get(category).asDouble() / all.get(category).asDouble())
          .isCloseTo(0.5, within(0.03));
    }
    String frozen = "model.layers.1.self_attn.k_proj.weight";
    LanguageModel first =
        Models.fromConfig(folder.resolve("some/model/config.json"), ModelOptions.of(0));
    LanguageModel last = Models.fromFolder(folder.resolve("some/model"), ModelOptions.of(0));
    assertThat(firstWeight(last, frozen)).isEqualTo(firstWeight(first, frozen));
    assertThat(firstWeight(last, "model.norm.weight")).isGreaterThan(0.85f);
    assertThat(
            firstWeight(
                Models.fromFolder(folder.resolve("all/model"), ModelOptions.of(0)),
                "model.norm.weight"))
        .isLessThan(0.4f);
  }

  @Test
  void aResumedRunHasEachFigureOnceInItsMonitors() throws IOException {
    String monitors =
        "--set csv_monitor.enabled=true --set tensorboard.enabled=true --set train.eval_every=2 --set train.save_every=3 ";
    train("run", monitors);
    double[] whole = losses("run");
    train("run", monitors + "--set train.resume=" + folder.resolve("run/checkpoints/step-3"));
    List<String> rows = new ArrayList<>(List.of("step,train_loss"));
    IntStream.range(0, 6).forEach(step -> rows.add(6 * (step + 1) + "," + whole[step]));
    assertThat(
            Files.readAllLines(
                folder.resolve("run/csv_monitor/DeepSpeedJobName/Train_Samples_train_loss.csv")))
        .isEqualTo(rows);
    assertThat(figures("run", "eval.jsonl", "step")).containsExactly(0, 2, 4, 6);
    Path events = folder.resolve("run/tensorboard/DeepSpeedJobName");
    assertThat(events.toFile().list()).hasSize(2);
    assertThat(TensorBoardEvents.scalars(events, "Train/Samples/train_loss"))
        .isEqualTo(
            IntStream.range(0, 6)
                .mapToObj(step -> new Scalar(6 * (step + 1), (float) whole[step]))
                .toList());
    assertThat(TensorBoardEvents.scalars(events, "Train/Samples/lr"))
        .extracting(Scalar::value)
        .hasSize(6)
        .containsOnly(0.02f);
    assertThat(TensorBoardEvents.scalars(events, "Train/Samples/eval_loss"))
        .extracting(Scalar::step)
        .containsExactly(0L, 12L, 24L, 36L);
  }

  private static float firstWeight(LanguageModel model, String name) {
    float[] first = new float[1];
    model.parameters().stream()
        .filter(each -> each.name().equals(name))
        .findFirst()
        .orElseThrow()
        .initializer()
        .fill(0, first);
    return first[0];
  }
}
