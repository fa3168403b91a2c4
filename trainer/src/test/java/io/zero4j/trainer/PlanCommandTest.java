package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PlanCommandTest {
  private static final String ZERO = " --set zero_optimization.";
  private static final String LARGE = "../examples/gpt2-1.5b.json";

  @TempDir Path folder;

  private static Path job(Path folder, int width, int layers) throws IOException {
    return Files.writeString(
        folder.resolve("job.json"),
        """
        model: {dropout: 0, config: {model_type: "gpt2", vocab_size: 50, n_positions: 8,
                                     n_embd: %d, n_layer: %d, n_head: 2}}
        data: {format: "random", sequence_length: 8}
        train: {steps: 3, export: false}
        runtime: {device: "cpu"}
        train_micro_batch_size_per_gpu: 1
        optimizer: {type: "AdamW"}
        zero_optimization: {stage3_param_persistence_threshold: 0, stage3_max_reuse_distance: 0}
        """
            .formatted(width, layers));
  }

  private static JsonNode plan(Object... parts) throws IOException {
    List<Object> words = new ArrayList<>(List.of("plan --json"));
    words.addAll(List.of(parts));
    return Invocation.JSON.readTree(Invocation.of(words.toArray()).succeeded().out());
  }

  @Property(tries = 20, seed = "9", shrinking = ShrinkingMode.OFF)
  void aPlanEqualsItsRunToTheByte(@ForAll long seed) throws IOException {
    Path root = Files.createTempDirectory("zero4j-plan");
    try {
      Random random = new Random(seed);
      Path job = job(root, 8 * (1 + random.nextInt(4)), 1 + random.nextInt(6));
      assertPlanEqualsRun(job, randomOptions(random, root), root.resolve("run"));
    } finally {
      try (var files = Files.walk(root)) {
        files.sorted(Comparator.reverseOrder()).forEach(file -> file.toFile().delete());
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"powersgd, 0, 2", "topk, 3, 4"})
  void soDoesAPlanWithCompression(String type, int stage, int ranks) throws IOException {
    Path job = job(folder, 32, 1);
    String exact =
        "--ranks %d --set runtime.ranks_per_node=%d%sstage=%d"
                .formatted(ranks, ranks / 2, ZERO, stage)
            + (stage > 0 ? ZERO + "mics_shard_size=2" : "");
    String compressed =
        exact + " --set gradient_compression.start_step=2 --set gradient_compression.type=" + type;

    assertPlanEqualsRun(job, compressed, folder.resolve("run"));
    String crossing = "/sent_bytes_per_step/cross_node";
    assertThat(Invocation.summary(folder.resolve("run")).at(crossing).asLong())
        .isBetween(1L, plan(job, exact).at(crossing).asLong() / 2);
  }

  private static void assertPlanEqualsRun(Path job, String options, Path run) throws IOException {
    JsonNode planned = plan(job, options);
    Invocation.of("train", job, options, "--output", run).succeeded();
    JsonNode ran = Invocation.summary(run);
    for (String key :
        List.of("parameters", "memory_bytes", "pinned_bytes", "sent_bytes_per_step")) {
      assertThat(planned.get(key))
          .as("%s with %s", key, options)
          .isNotNull()
          .isEqualTo(ran.get(key));
    }
  }

  private static String randomOptions(Random random, Path swap) {
    int ranks = pick(random, 1, 2, 3, 4, 4, 6);
    int stage = pick(random, 0, 1, 2, 3, 3, 3);
    List<String> options = new ArrayList<>();
    options.add("--ranks " + ranks + ZERO + "stage=" + stage);
    options.add("--set train.steps=" + pick(random, 1, 2, 3, 4));
    options.add("--set gradient_accumulation_steps=" + pick(random, 1, 1, 2, 3, 9));
    options.add("--set optimizer.type=" + pick(random, "AdamW", "SGD", "Lion"));
    options.add(pick(random, "", "--set bf16.enabled=true", "--set fp16.enabled=true"));
    options.add(pick(random, "", "--set model.recompute=true", "--set runtime.graphs=false"));
    options.add(pick(random, "", ZERO + "overlap_comm=" + random.nextBoolean()));
    options.add(
        pick(random, "", ZERO + "reduce_bucket_size=0", ZERO + "stage3_prefetch_bucket_size=0"));
    options.add(pick(random, "", ZERO + "stage3_max_reuse_distance=" + random.nextInt(20_000)));
    if (ranks % 2 == 0) {
      options.add(pick(random, "", "--set runtime.ranks_per_node=2"));
      options.add(
          stage < 3
              ? ""
              : pick(random, "", ZERO + "zero_hpz_partition_size=2", ZERO + "mics_shard_size=2"));
    }
    for (String what :
        stage == 3
            ? List.of("optimizer", "param")
            : stage > 0 ? List.of("optimizer") : List.<String>of()) {
      String key = ZERO + "offload_" + what;
      options.add(
          pick(
              random,
              "",
              "",
              key + ".device=cpu",
              key + ".device=nvme" + key + ".nvme_path=" + swap));
    }
    if (stage >= 2 && random.nextBoolean()) {
      options.add(ZERO + "zero_quantized_gradients=true");
      options.add(
          pick(random, "", ZERO + "zeropp_exact_gradients_from_step=" + pick(random, 2, 4)));
    }
    options.add(stage < 3 ? "" : pick(random, "", ZERO + "zero_quantized_weights=true"));
    return String.join(" ", options);
  }

  @SafeVarargs
  private static <T> T pick(Random random, T... choices) {
    return choices[random.nextInt(choices.length)];
  }

  @ParameterizedTest
  @CsvSource({"0, 16, 0, 2", "1, 4, 12, 2", "2, 2, 14, 2", "3, 0, 16, 3"})
  void theZeroPapersTableHolds(int stage, int whole, int sharded, int modelsSent)
      throws IOException {
    JsonNode plan =
        plan(job(folder, 4096, 37), "--ranks 64 --set bf16.enabled=true" + ZERO + "stage=" + stage);
    double parameters = plan.path("parameters").asDouble();
    double state =
        List.of("parameters", "gradients", "optimizer").stream()
            .mapToDouble(category -> plan.at("/memory_bytes/device/" + category).asDouble())
            .sum();
    assertThat(state / parameters).isCloseTo(whole + sharded / 64.0, withinPercentage(1));
    assertThat(plan.at("/sent_bytes_per_step/per_rank").asDouble() / (2 * parameters * 63 / 64))
        .isCloseTo(modelsSent, withinPercentage(3));
  }

  @Test
  void aTrillionParametersArePlanned() throws IOException {
    JsonNode plan =
        plan("../examples/gpt-1t.json --cluster h200 --set gradient_accumulation_steps=1000");
    assertThat(plan.path("parameters").asLong()).isGreaterThan(1_000_000_000_000L);
    assertThat(plan.path("ranks").asInt()).isEqualTo(16_384);
    assertThat(plan.path("fits").asBoolean()).isTrue();
    assertThat(plan.at("/sent_bytes_per_step/cross_node").asDouble())
        .isCloseTo(1000 * 3 * 2 * plan.path("parameters").asDouble(), withinPercentage(1));
  }

  @Test
  void aSlowNetworkIsFlaggedAndTheModesThatSpareItAreShown() throws IOException {
    String job = LARGE + " --set model.preset=gpt2-124m --ranks 16 --cluster h100-ethernet";
    assertThat(Invocation.of("plan", job).succeeded().out())
        .contains("Predicted step", "warning: over 30%");
    Map<String, JsonNode> modes = new HashMap<>();
    plan(job, "--compare")
        .path("comparison")
        .forEach(row -> modes.put(row.path("mode").asText(), row));
    assertThat(modes.values()).hasSize(15).noneMatch(row -> row.has("refused"));
    for (String figure : List.of("/sent_bytes_per_step/cross_node", "/predicted/step_ms")) {
      assertThat(modes.get("stage 3, ZeRO++").at(figure).asDouble())
          .isLessThan(modes.get("stage 3").at(figure).asDouble() * 0.6);
    }
    assertThat(modes.get("stage 3, all on disk").at("/memory_bytes/disk/optimizer").asLong())
        .isPositive();
  }

  @Test
  void theRecommendedConfigFitsAndKeepsTheBatch() throws IOException {
    String job = LARGE + " --set model.preset=gpt2-124m --ranks 2";
    Path config = folder.resolve("best.json");
    JsonNode before = plan(job, "--gpu-memory 3GiB --write", config);
    JsonNode after =
        plan(LARGE, config, "--set model.preset=gpt2-124m --ranks 2 --gpu-memory 3GiB");
    assertThat(after.path("fits").asBoolean()).isTrue();
    assertThat(before.path("fits").asBoolean()).isFalse();
    assertThat(after.path("memory_bytes")).isEqualTo(before.at("/recommended/memory_bytes"));
    assertThat(after.path("tokens_per_step")).isEqualTo(before.path("tokens_per_step"));
    assertThat(after.at("/memory_bytes/device").valueStream().mapToLong(JsonNode::asLong).sum())
        .isLessThanOrEqualTo((3L << 30) - after.path("fixed_device_bytes").asLong());
    Invocation.of("plan", job, "--gpu-memory 1GiB")
        .refused("no settings fit", "all on host", "and has 1.0 GiB", "add ranks");
  }

  @Test
  void aRunHasTheFingerprintOfItsPlan() throws IOException {
    Path job = job(folder, 16, 3);
    String options = "--ranks 2 --set runtime.trace=true --set train.steps=5" + ZERO + "stage=2";
    Invocation.of("train", job, options, "--output", folder.resolve("run")).succeeded();
    JsonNode planned = plan(job, options, "--fingerprint").path("fingerprint");
    JsonNode ran = plan(job, options, "--trace", folder.resolve("run")).path("fingerprint");
    Invocation.of("plan", job, "--trace", folder.resolve("run")).refused("give --ranks 2");
    assertThat(Invocation.of("plan", job, options, "--fingerprint").succeeded().out())
        .containsPattern("Predicted: \\S+ calls a second");
    assertThat(ran.path("source").asText()).isEqualTo("measured");
    assertThat(planned.at("/collectives/reduce_scatter/calls").asInt()).isEqualTo(4);
    assertThat(ran.path("collectives")).isEqualTo(planned.path("collectives"));
    assertThat(ran.path("sizes_from_bytes")).isEqualTo(planned.path("sizes_from_bytes"));
    assertThat(planned.path("confirm").asText())
        .contains("bench confirm", "--ranks 2", "--try zero_optimization.overlap_comm=true");
  }

  @Test
  void smallUnitsAreToldToMergeAndHiddenCollectivesToTakeFewerSms() throws IOException {
    JsonNode small =
        plan(
            job(folder, 64, 32),
            "--ranks 64 --device cuda --fingerprint"
                + ZERO
                + "stage=3"
                + ZERO
                + "reduce_bucket_size=0");
    assertThat(small.at("/fingerprint/suggestions").findValuesAsText("key"))
        .contains("zero_optimization.reduce_bucket_size", "runtime.nccl.protocol");
    assertThat(small.at("/fingerprint/predicted_step_ms").asDouble())
        .isLessThan(small.at("/predicted/step_ms").asDouble());
    assertThat(
            plan(LARGE, "--ranks 8 --fingerprint")
                .at("/fingerprint/suggestions")
                .findValuesAsText("key"))
        .contains("runtime.sm_budget");
  }

  @Test
  void theSnapshotOfACheckpointIsToldBesideTheExactFigures() throws IOException {
    Path job = job(folder, 128, 4);
    String saving =
        "--ranks 2 --set train.save_every=3 --set model.freeze=[\"*.h.1.*\"]" + ZERO + "stage=3";
    Invocation.of("train", job, saving, "--output", folder.resolve("run")).succeeded();
    JsonNode planned = plan(job, saving);
    assertThat(planned.path("memory_bytes"))
        .isEqualTo(Invocation.summary(folder.resolve("run")).path("memory_bytes"));
    Path saved = folder.resolve("run/checkpoints/step-3");
    assertThat(2 * planned.path("checkpoint_bytes_per_rank").asLong())
        .isCloseTo(
            Files.size(saved.resolve("rank-0.safetensors"))
                + Files.size(saved.resolve("rank-1.safetensors")),
            withinPercentage(1));
    assertThat(plan(job).has("checkpoint_bytes_per_rank")).isFalse();

    assertThat(Invocation.of("plan", job, saving).succeeded().out())
        .contains("host memory for its snapshot")
        .doesNotContain("wait for each save");
    Path small =
        Files.writeString(
            folder.resolve("small.json"), "preset: \"h100\"\nhost: {memory: \"12 MiB\"}");
    assertThat(Invocation.of("plan", job, saving, "--cluster", small).succeeded().out())
        .contains("wait for each save");
  }

  @Test
  void whatSlowsAModeButIsNotItsFaultIsNamed() throws IOException {
    Path job = job(folder, 8, 1);
    assertThat(Invocation.of("plan", job, "--cluster h100 --ranks 12 --compare").succeeded().out())
        .contains("only 6 of its 8 devices", "overlap_comm is off for: stage 0; stage 1; stage 2.");
    assertThat(Invocation.of("plan", job, "--cluster h100 --ranks 4").succeeded().out())
        .doesNotContain("of its 8 devices");
  }

  @Test
  void badOptionsAreRefused() throws IOException {
    Path job = job(folder, 8, 1);
    Invocation.of("plan", job, "--cluster h101").refused("h101", "h100-ethernet");
    Invocation.of("plan", job, "--cluster h100 --device cpu").refused("another device");
    Invocation.of("plan", job, "--gpu-memory 24").refused("--gpu-memory", "GiB");
    Invocation.of("plan", job, "--write", job).refused("would replace");
    Path link = Files.createSymbolicLink(folder.resolve("link.json"), job);
    Invocation.of("plan", job, "--write", link).refused("would replace");
    Path cluster = Files.writeString(folder.resolve("mine.json"), "preset: \"cpu\"");
    Invocation.of("plan", job, "--cluster", cluster, "--write", cluster).refused("would replace");
    Invocation.of("plan", job, "--write", cluster).refused("mine.json", "did not write");
    assertThat(cluster).hasContent("preset: \"cpu\"");
    Invocation.of("plan", job, "--trace", job).refused("runtime.trace=true");
  }
}
