package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** A mesh changes no result. {@link ReferenceTest} holds each split to PyTorch. */
class MeshTest {
  private static final String TENSOR = " --set tensor_parallel.autotp_size=";
  private static final String SEQUENCE = " --set sequence_parallel_size=";
  private static final String EXPERT =
      " --set expert_parallel.enabled=true --set expert_parallel.autoep_size=";
  private static final String ZERO = " --set zero_optimization.";
  private static final String GPT2 =
      "model_type: gpt2, n_positions: 16, n_embd: 16, n_layer: 2, n_head: 4";
  private static final String SHAPE =
      "hidden_size: 16, intermediate_size: 16, num_hidden_layers: 2, num_attention_heads: 4, head_dim: 4,"
          + " num_key_value_heads: 2, max_position_embeddings: 16, attention_dropout: 0.1, initializer_range: 0.2";
  private static final String MISTRAL = "model_type: mistral, sliding_window: 5, " + SHAPE;
  private static final String MIXTRAL =
      "model_type: mixtral, num_local_experts: 4, num_experts_per_tok: 2, output_router_logits: true, router_aux_loss_coef: 0.3, "
          + SHAPE;
  private static final String LORA = " --set model.lora.r=4 --set model.lora.lora_dropout=0.2";

  @TempDir Path folder;

  /** A job on short records, with held-out losses and a generated sample. */
  private Path job(String config) throws IOException {
    Files.write(
        folder.resolve("data.jsonl"),
        IntStream.range(0, 40)
            .mapToObj(i -> "{\"prompt\": \"%d+\", \"completion\": \"%d\"}".formatted(i, i * i * i))
            .toList());
    return Files.writeString(
        folder.resolve("job.yaml"),
        """
        model: {config: {vocab_size: 259, %s}}
        data: {path: data.jsonl, prompt: prompt, completion: completion, sequence_length: 16, holdout: 0.2}
        train: {steps: 3, seed: 3, save_every: 2, sample_tokens: 3}
        train_batch_size: 4
        train_micro_batch_size_per_gpu: 2
        optimizer: {type: SGD, params: {lr: 0.1, momentum: 0.9}}
        zero_optimization: {stage3_param_persistence_threshold: 0, stage3_max_reuse_distance: 0}
        """
            .formatted(config));
  }

  private Path train(Path job, String name, Object... options) {
    Path output = folder.resolve(name);
    List<Object> words = new ArrayList<>(List.of("train", job, "--output", output, "--device cpu"));
    words.addAll(List.of(options));
    Invocation.of(words.toArray()).succeeded();
    return output;
  }

  private static double heldOutLoss(Path run) throws IOException {
    return Invocation.JSON
        .readTree(Files.readAllLines(run.resolve("eval.jsonl")).getLast())
        .required("loss")
        .asDouble();
  }

  private static void assertSameRun(Path actual, Path expected) throws IOException {
    JsonNode last = Invocation.metrics(actual).getLast();
    for (String figure : List.of("loss", "grad_norm")) {
      assertThat(last.get(figure).asDouble())
          .isCloseTo(Invocation.metrics(expected).getLast().get(figure).asDouble(), within(1e-4));
    }
    assertThat(heldOutLoss(actual)).isCloseTo(heldOutLoss(expected), within(1e-4));
    assertThat(actual.resolve("sample.txt"))
        .hasSameTextualContentAs(expected.resolve("sample.txt"));
    String weights =
        Files.exists(expected.resolve("adapter"))
            ? "adapter/adapter_model.safetensors"
            : "model/model.safetensors";
    Map<String, float[]> found = ReferenceTest.weights(actual.resolve(weights));
    ReferenceTest.weights(expected.resolve(weights))
        .forEach(
            (name, values) ->
                assertThat(found.get(name)).as(name).containsExactly(values, within(1e-5f)));
  }

  static List<Arguments> meshes() {
    String packed = " --set data.pack=true";
    return List.of(
        Arguments.of(GPT2, packed, 4, TENSOR + 2 + SEQUENCE + 2 + ZERO + "stage=2"),
        Arguments.of(MISTRAL, LORA, 4, TENSOR + 4 + ZERO + "stage=3 --set model.recompute=true"),
        Arguments.of(MISTRAL, packed, 4, SEQUENCE + 4),
        Arguments.of(MIXTRAL, LORA, 4, TENSOR + 2 + EXPERT + 2),
        Arguments.of(
            MIXTRAL,
            "",
            4,
            SEQUENCE + 2 + EXPERT + 2 + ZERO + "stage=3" + ZERO + "offload_optimizer.device=cpu"));
  }

  @ParameterizedTest
  @MethodSource("meshes")
  void dropoutFirstWeightsAndGenerationAreThoseOfOneRank(
      String config, String options, int ranks, String mesh) throws IOException {
    Path job = job(config);
    Path split = train(job, "split", options, "--ranks", ranks, mesh);
    assertSameRun(split, train(job, "whole", options, "--ranks 1"));
  }

  @Test
  void aCheckpointGoesFromAnyMeshToAnyOther() throws IOException {
    Path job = job(MIXTRAL);
    String resume = "--set train.resume=true --set train.save_every=1 --set train.steps=";
    train(job, "moved", resume + 1, "--ranks 4", TENSOR + 2 + EXPERT + 2 + ZERO + "stage=1");
    train(job, "moved", resume + 2, "--ranks 4", TENSOR + 4);
    assertThat(formatVersion(folder.resolve("moved/checkpoints/step-2"))).isEqualTo(2);
    Path exported = folder.resolve("exported");
    Invocation.of("export", folder.resolve("moved/checkpoints/step-2"), exported).succeeded();
    assertThat(exported.resolve("model.safetensors"))
        .hasSameBinaryContentAs(folder.resolve("moved/model/model.safetensors"));
    Path moved = train(job, "moved", resume + 3, "--ranks 2", EXPERT + 2 + ZERO + "stage=3");
    assertThat(formatVersion(moved.resolve("checkpoints/step-3"))).isOne();
    assertSameRun(moved, train(job, "whole", "--ranks 1"));
  }

  private static int formatVersion(Path checkpoint) throws IOException {
    return Invocation.JSON
        .readTree(checkpoint.resolve("manifest.json").toFile())
        .required("version")
        .asInt();
  }

  /** It is the job of the stored checkpoint of version 1, saved by 2 tensor ranks. */
  @Test
  void aStoredCheckpointOfVersion2StillResumes() throws IOException {
    Path stored = Invocation.reference("").resolveSibling("checkpoint-format-2");
    Path run = train(ResumeTest.JOB, "run", "--ranks 1", Invocation.set("train.resume", stored));
    assertThat(ResumeTest.losses(run))
        .zipSatisfy(
            Files.readAllLines(ResumeTest.JOB.resolveSibling("losses.txt")),
            (loss, line) -> assertThat(loss).isCloseTo(Double.parseDouble(line), within(1e-5)));
  }

  /** Decoded weights take most of the activations' memory, in which the sample is made. */
  @Test
  void aSampleSeesAllOfItsPromptWhereMemoryIsShort() throws IOException {
    Path job = job(MISTRAL);
    String options =
        LORA
            + " --set model.quantize=nf4 --set train.steps=1 --set train_micro_batch_size_per_gpu=1"
            + " --set model.config.hidden_size=64 --set model.config.intermediate_size=512";
    assertSameRun(
        train(job, "split", options, "--ranks 2", SEQUENCE + 2),
        train(job, "whole", options, "--ranks 1 --set train_micro_batch_size_per_gpu=4"));
  }

  @Test
  void thePlanIsTheRunAndKnowsEachAxis() throws IOException {
    Path job = job(MISTRAL);
    String options =
        "--ranks 4 --set runtime.ranks_per_node=2"
            + TENSOR
            + 2
            + ZERO
            + "stage=3"
            + ZERO
            + "zero_quantized_weights=true"
            + ZERO
            + "zero_quantized_gradients=true";
    JsonNode run = Invocation.summary(train(job, "run", options));
    JsonNode plan =
        Invocation.JSON.readTree(
            Invocation.of("plan", job, options, "--device cpu --json").succeeded().out());
    for (String key : List.of("mesh", "memory_bytes", "sent_bytes_per_step")) {
      assertThat(plan.get(key)).as(key).isEqualTo(run.get(key));
    }
    assertThat(plan.at("/axes/tensor/crosses_nodes").asBoolean(true)).isFalse();
    assertThat(plan.at("/axes/data/crosses_nodes").asBoolean()).isTrue();
    assertThat(
            plan.get("axes").valueStream().mapToLong(axis -> axis.get("sent_bytes").asLong()).sum())
        .isEqualTo(run.at("/sent_bytes_per_step/per_rank").asLong());
  }

  @Test
  void aSequenceThatFitsNoCardIsRecommendedASplit() throws IOException {
    Path job =
        Files.writeString(
            folder.resolve("long.yaml"),
            """
        model: {config: {model_type: llama, vocab_size: 256, hidden_size: 1024, intermediate_size: 1024,
                         num_hidden_layers: 1, num_attention_heads: 8, max_position_embeddings: 524288}}
        data: {format: random, sequence_length: 524288}
        train: {steps: 2}
        train_batch_size: 2
        bf16: {enabled: true}
        optimizer: {type: AdamW, params: {lr: 0.001}}
        """);
    Path best = folder.resolve("best.json");
    String cluster = "--ranks 2 --gpu-memory 12GiB --json";
    Invocation.of("plan", job, cluster, "--write", best).succeeded();
    JsonNode plan =
        Invocation.JSON.readTree(Invocation.of("plan", job, best, cluster).succeeded().out());
    assertThat(plan.get("fits").asBoolean()).isTrue();
    assertThat(plan.at("/mesh/data").asInt()).isOne();
    assertThat(plan.get("tokens_per_step").asLong()).isEqualTo(2 * 524288);
  }

  @Test
  void whatDoesNotDivideIsRefusedWithTheSizesThatWould() throws IOException {
    Path job = job(MISTRAL);
    Invocation.of("plan", job, "--ranks 4", TENSOR + 3).refused("4 rank(s)", "from 1, 2, 4");
    Invocation.of("plan", job, "--ranks 3", TENSOR + 3)
        .refused("4 attention heads", "from 1, 2, 4");
    Invocation.of("plan", job, "--ranks 8", TENSOR + 2 + SEQUENCE + 4)
        .refused("sequence_parallel_size is 4", "of each tensor rank", "from 1, 2");
    Invocation.of("plan", job, "--ranks 4 --set data.sequence_length=14", TENSOR + 2 + SEQUENCE + 2)
        .refused("data.sequence_length is 14", "a multiple of 4, such as 12");
    Invocation.of("plan", job, "--ranks 2", EXPERT + 2).refused("a model with experts");
    Invocation.of("plan", job, "--ranks 4 --set runtime.ranks_per_node=2", TENSOR + 4)
        .refused("within a node of 2");
  }
}
