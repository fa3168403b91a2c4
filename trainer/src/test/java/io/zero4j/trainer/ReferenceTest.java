package io.zero4j.trainer;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.runtime.device.GpuBackend;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Every step's figures, and the last weights, against unsharded PyTorch in float64. */
class ReferenceTest {
  private static final double FP32 = 2e-5;
  private static final double HALF = 5e-3;
  private static final String BF16 = "--set bf16.enabled=true";
  private static final String FP16 = "--set fp16.enabled=true --set fp16.loss_scale=128";
  private static final String KEEP_NOTHING =
      "--set zero_optimization.stage3_param_persistence_threshold=0 --set zero_optimization.stage3_max_reuse_distance=0";

  private static final String TENSOR = "--set tensor_parallel.autotp_size=2";
  private static final String SEQUENCE = "--set sequence_parallel_size=2";
  private static final String EXPERT =
      "--set expert_parallel.enabled=true --set expert_parallel.autoep_size=2";

  @TempDir Path output;

  static List<Arguments> runs() {
    return List.of(
        Arguments.of("gpt2-sgd", 0, 2, "", FP32),
        Arguments.of("gpt2-sgd", 1, 4, "--set runtime.graphs=false", FP32),
        Arguments.of("gpt2-sgd", 2, 2, FP16, HALF),
        Arguments.of("gpt2-sgd", 3, 3, "--set model.recompute=true", FP32),
        Arguments.of("gpt2-sgd", 3, 1, "", FP32),
        Arguments.of("llama-adamw", 3, 3, "--set model.recompute=true", FP32),
        Arguments.of("llama-adamw", 1, 1, BF16, HALF),
        Arguments.of("llama-lora", 3, 2, "--set model.recompute=true", FP32),
        Arguments.of("llama-lora", 1, 1, BF16, HALF),
        Arguments.of("qwen3", 3, 2, "", FP32),
        Arguments.of("qwen3", 2, 1, BF16, HALF),
        Arguments.of("mistral", 1, 1, "", FP32),
        Arguments.of("qwen3-moe", 3, 2, "--set model.recompute=true", FP32),
        Arguments.of("qwen3-moe", 1, 1, BF16, 4 * HALF),
        Arguments.of("phi3", 1, 1, "", FP32),
        Arguments.of("gemma3", 3, 2, "--set model.recompute=true", FP32),
        Arguments.of("gemma3", 0, 1, BF16, HALF),
        Arguments.of("gpt2-adamw", 0, 1, "", FP32),
        Arguments.of("gpt2-adamw", 2, 3, "--set zero_optimization.overlap_comm=true", FP32),
        Arguments.of("gpt2-adamw", 3, 4, "", FP32),
        Arguments.of("gpt2-adamw", 3, 2, BF16, HALF));
  }

  @Tag("launcher") // With the vector loops, as users run it.
  @ParameterizedTest
  @MethodSource("runs")
  void matchesOnTheCpu(String name, int stage, int ranks, String more, double tolerance)
      throws IOException {
    matches("cpu", name, stage, ranks, more, tolerance);
  }

  static List<Arguments> splits() {
    return List.of(
        Arguments.of("phi3", 3, TENSOR),
        Arguments.of("qwen3", 1, SEQUENCE),
        Arguments.of("qwen3-moe", 0, EXPERT),
        Arguments.of("mixtral", 2, SEQUENCE + " " + EXPERT));
  }

  @ParameterizedTest
  @MethodSource("splits")
  void aSplitMatchesOnTheCpu(String name, int stage, String split) throws IOException {
    matches("cpu", name, stage, 2, split, FP32);
  }

  @Tag("gpu")
  @ParameterizedTest
  @MethodSource("splits")
  void aSplitMatchesOnTwoNcclRanksInAGraph(String name, int stage, String split)
      throws IOException {
    assumeTwoRanks();
    matches("cuda", name, stage, 2, split, FP32);
    assertThat(Invocation.summary(output).path("replayed").asBoolean()).isTrue();
  }

  @Tag("gpu")
  @ParameterizedTest
  @MethodSource("runs")
  void matchesOnOneGpu(String name, int stage, int ranks, String more, double tolerance)
      throws IOException {
    matches("cuda", name, stage, 1, more, tolerance);
  }

  @Tag("gpu")
  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void matchesOnTwoNcclRanks(int stage) throws IOException {
    assumeTwoRanks();
    matches("cuda", "gpt2-sgd", stage, 2, "", FP32);
  }

  private static void assumeTwoRanks() {
    assumeTrue(
        GpuBackend.find().orElseThrow().gpuCount() > 1
            || "1".equals(System.getenv(GpuBackend.SHARE_GPU)),
        "needs two GPUs, or " + GpuBackend.SHARE_GPU + "=1");
  }

  private void matches(
      String device, String name, int stage, int ranks, String more, double tolerance)
      throws IOException {
    Path folder = Invocation.reference(name);
    Invocation.of(
            "train",
            folder.resolve("job.json"),
            "--output",
            output,
            "--device",
            device,
            "--ranks",
            ranks,
            "--set zero_optimization.stage=" + stage,
            stage == 3 ? KEEP_NOTHING : "",
            more)
        .succeeded();

    JsonNode expected = Invocation.JSON.readTree(folder.resolve("expected.json").toFile());
    List<JsonNode> rows = Invocation.metrics(output);
    assertThat(rows).hasSize(expected.size());
    Map<String, Double> tolerances =
        Map.of("step", 0.0, "loss", tolerance, "grad_norm", 10 * tolerance, "lr", 1e-6);
    for (int i = 0; i < rows.size(); i++) {
      for (var entry : tolerances.entrySet()) {
        double wanted = expected.get(i).get(entry.getKey()).asDouble();
        assertThat(rows.get(i).get(entry.getKey()).asDouble())
            .as("%s of step %d", entry.getKey(), i + 1)
            .isCloseTo(wanted, within(entry.getValue() * wanted + 1e-12));
      }
    }

    Map<String, float[]> last = weights(folder.resolve("final.safetensors"));
    String trained =
        Files.exists(folder.resolve("adapter"))
            ? "adapter/adapter_model.safetensors"
            : "model/model.safetensors";
    double movement = distance(weights(folder.resolve(trained)), last);
    assertThat(distance(weights(output.resolve(trained)), last) / movement)
        .isLessThan(20 * tolerance);
  }

  /**
   * Reads safetensors without the product's reader, which shares its writer's view of the format.
   */
  static Map<String, float[]> weights(Path file) throws IOException {
    byte[] bytes = Files.readAllBytes(file);
    MemorySegment all = MemorySegment.ofArray(bytes);
    int headerBytes = (int) all.get(JAVA_LONG_UNALIGNED, 0);
    Map<String, float[]> tensors = new TreeMap<>();
    for (var entry : Invocation.JSON.readTree(bytes, Long.BYTES, headerBytes).properties()) {
      JsonNode range = entry.getValue().get("data_offsets");
      if (range != null) {
        long first = range.get(0).asLong();
        MemorySegment data =
            all.asSlice(Long.BYTES + headerBytes + first, range.get(1).asLong() - first);
        tensors.put(entry.getKey(), data.toArray(JAVA_FLOAT_UNALIGNED));
      }
    }
    return tensors;
  }

  private static double distance(Map<String, float[]> left, Map<String, float[]> right) {
    assertThat(left.keySet()).isEqualTo(right.keySet());
    double squares = 0;
    for (String name : left.keySet()) {
      assertThat(left.get(name)).hasSameSizeAs(right.get(name));
      for (int i = 0; i < left.get(name).length; i++) {
        squares += Math.pow(left.get(name)[i] - right.get(name)[i], 2);
      }
    }
    return Math.sqrt(squares);
  }
}
