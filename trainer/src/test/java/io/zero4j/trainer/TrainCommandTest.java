package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.trainer.output.OutputFolder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TrainCommandTest {
  private static final Path JOB = Invocation.reference("gpt2-sgd").resolve("job.json");

  @TempDir Path folder;

  @Test
  void aRunWritesItsFiguresAndShowsItsProgress() throws IOException {
    Invocation run =
        train(
                folder,
                "--ranks 2 --set zero_optimization.stage=3 --set train.steps=5 --set steps_per_print=2 --set runtime.trace=true")
            .succeeded();

    assertThat(run.out()).isEmpty();
    assertThat(run.err())
        .contains("step 1/5", "step 2/5", "step 4/5", "step 5/5", "unsharded")
        .doesNotContain("step 3/5");
    JsonNode row = Invocation.metrics(folder).getLast();
    assertThat(row.fieldNames())
        .toIterable()
        .containsExactly(
            "step",
            "loss",
            "grad_norm",
            "lr",
            "skipped",
            "step_ms",
            "tokens_per_second",
            "padding");
    assertThat(row.get("step_ms").asDouble() * row.get("tokens_per_second").asDouble())
        .isCloseTo(12 * 16 * 1000, within(1e-3));
    JsonNode summary = Invocation.summary(folder);
    assertThat(
            Stream.of("ranks", "device", "stage", "replayed").map(key -> summary.get(key).asText()))
        .containsExactly("2", "cpu", "3", "true");
    assertThat(summary.get("parameters").asLong())
        .isEqualTo(3 * (12 * 24 * 24 + 13 * 24) + (67 + 24 + 2) * 24);
    assertThat(summary.at("/memory_bytes/device").fieldNames())
        .toIterable()
        .containsExactly("parameters", "gradients", "optimizer", "buffers", "activations");
    assertThat(summary.at("/sent_bytes_per_step/per_rank").asLong()).isPositive();
    assertThat(Invocation.JSON.readTree(folder.resolve("trace.json").toFile()).findValues("name"))
        .isNotEmpty();
  }

  @Test
  void theSummaryCountsWhatIsOffloaded(@TempDir Path swap) throws IOException {
    String key = " --set zero_optimization.";
    train(
            folder,
            key
                + "stage=3"
                + key
                + "stage3_param_persistence_threshold=0"
                + key
                + "offload_param.device=cpu"
                + key
                + "offload_optimizer.device=nvme"
                + key
                + "offload_optimizer.nvme_path="
                + swap)
        .succeeded();
    JsonNode memory = Invocation.summary(folder).get("memory_bytes");
    assertThat(memory.at("/host/parameters").asLong()).isPositive();
    assertThat(memory.at("/disk/optimizer").asLong()).isPositive();
    assertThat(memory.at("/device/optimizer").asLong()).isZero();
    assertThat(swap).isEmptyDirectory();
  }

  @Test
  void shuffledDataDoesNotDependOnRanksOrMicroBatches() throws IOException {
    String shuffled = "--set data.shuffle=true --set train.steps=3 ";
    train(folder.resolve("one"), shuffled + "--set train_micro_batch_size_per_gpu=12").succeeded();
    train(folder.resolve("three"), shuffled + "--ranks 3").succeeded();
    train(folder.resolve("seed"), shuffled + "--set train.seed=9").succeeded();
    assertThat(losses("three")).containsExactly(losses("one"), within(1e-5));
    assertThat(losses("seed")[0]).isNotCloseTo(losses("one")[0], within(1e-3));
  }

  @Test
  void anotherRunIsOverwrittenOnlyWhenAskedAndTheUsersFilesStay() throws IOException {
    train(folder, "--set train.steps=2").succeeded();
    Path notes = Files.writeString(folder.resolve("model/notes.txt"), "mine");
    train(folder, "").refused("holds another run", "--overwrite");
    train(folder, "--overwrite --set data.sequence_length=999").refused("999");
    assertThat(Invocation.metrics(folder)).hasSize(2);

    train(folder, "--overwrite --set train.export=false").succeeded();
    assertThat(Invocation.metrics(folder)).hasSize(1);
    assertThat(folder.resolve("model/model.safetensors")).doesNotExist();
    assertThat(notes).hasContent("mine");
  }

  @Test
  void anExportedModelStartsTheNextRunButIsNotOverwrittenByIt() throws IOException {
    train(folder.resolve("first"), "").succeeded();
    Path start = Path.of("model.path=" + folder.resolve("first/model"));
    Invocation.of(
            "train",
            JOB,
            "--device cpu --overwrite --output",
            folder.resolve("first"),
            "--set",
            start)
        .refused("starts from");
    Invocation.of(
            "train",
            JOB,
            "--device cpu --set train.steps=1 --output",
            folder.resolve("next"),
            "--set",
            start)
        .succeeded();
    assertThat(losses("next")[0]).isLessThan(losses("first")[0]);
  }

  @Test
  void anOutputThatIsAFileIsRefused() throws IOException {
    train(Files.createFile(folder.resolve("file")), "").refused("not a folder", "--output");
  }

  @Test
  void runsWithoutAnOutputGetFoldersOfTheirOwn() {
    assertThat(OutputFolder.newUnder(folder).path())
        .isNotEqualTo(OutputFolder.newUnder(folder).path());
  }

  @Test
  void theExamplesPassTheCheck() throws IOException {
    try (Stream<Path> examples = Files.list(Path.of("../examples"))) {
      assertThat(examples.filter(file -> file.toString().endsWith(".json")))
          .isNotEmpty()
          .allSatisfy(
              file ->
                  assertThat(Invocation.of("check --json", file).succeeded().out())
                      .doesNotContain("\"ignored\""));
    }
  }

  @Test
  void theQuickstartTrains() throws IOException {
    Invocation.of(
            "train",
            Path.of("../examples/quickstart.json"),
            "--set train.steps=6 --set scheduler.params.warmup_num_steps=2 --output",
            folder)
        .succeeded();
    // The schedule holds the rate at zero for the first steps.
    assertThat(losses("")[5]).isLessThan(losses("")[0] - 0.3);
  }

  @Test
  void helpAndDoctorAnswer() {
    assertThat(Invocation.of("--help").succeeded().out())
        .contains("train", "check", "doctor", "Examples");
    assertThat(Invocation.of("train --help").succeeded().out()).contains("--overwrite");
    assertThat(Invocation.of("--version").succeeded().out()).startsWith("zero4j ");
    assertThat(Invocation.of("doctor").succeeded().out())
        .contains("JDK", "OpenBLAS", "NCCL", "cuDNN", "MPI", "CPU: ready");
  }

  private double[] losses(String run) throws IOException {
    return Invocation.metrics(folder.resolve(run)).stream()
        .mapToDouble(row -> row.get("loss").asDouble())
        .toArray();
  }

  private static Invocation train(Path output, String more) {
    return Invocation.of("train", JOB, "--device cpu --set train.steps=1 --output", output, more);
  }
}
