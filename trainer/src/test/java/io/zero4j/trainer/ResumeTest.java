package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.trainer.output.FolderLock;
import io.zero4j.trainer.output.JobInputs;
import io.zero4j.trainer.output.OutputChecks;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.StartMode;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ResumeTest {
  private static final Path FIXTURE =
      Invocation.reference("gpt2-sgd").getParent().resolveSibling("checkpoint-format-1");
  private static final Object FROM_FIXTURE =
      Invocation.set("train.resume", FIXTURE.resolve("step-3"));
  static final Path JOB = FIXTURE.resolve("job.json");

  @TempDir Path folder;

  private Invocation train(String output, Object... options) {
    Stream<Object> start = Stream.of("train", JOB, "--device cpu --output", folder.resolve(output));
    return Invocation.of(Stream.concat(start, Stream.of(options)).toArray());
  }

  static List<Double> losses(Path output) throws IOException {
    return Invocation.metrics(output).stream().map(row -> row.get("loss").asDouble()).toList();
  }

  private String[] checkpoints(String output) {
    return folder.resolve(output).resolve("checkpoints").toFile().list();
  }

  @Test
  void aResumedRunHasTheBitsOfAnUnbrokenOneAndItsExportThoseOfTheModel() throws IOException {
    String saving =
        "--ranks 2 --set train.resume=true --set train.save_every=2 --set train.keep=2 ";
    train("whole", "--ranks 2").succeeded();
    assertThat(train("broken", saving + "--set train.steps=3").succeeded().err())
        .contains("no checkpoint");
    Files.writeString(
        folder.resolve("broken/metrics.jsonl"),
        "{\"step\":4,\"loss\":1}\n{\"st",
        StandardOpenOption.APPEND);
    assertThat(train("broken", saving).succeeded().err()).contains("Resuming after step 3");
    train("broken", saving).succeeded();
    assertThat(losses(folder.resolve("broken")))
        .hasSize(6)
        .isEqualTo(losses(folder.resolve("whole")));
    assertThat(checkpoints("broken")).containsExactlyInAnyOrder("step-4", "step-6");

    Path last = folder.resolve("broken/checkpoints/step-6");
    Invocation.of("export", last, folder.resolve("exported")).succeeded();
    for (String name : List.of("config.json", "model.safetensors")) {
      assertThat(folder.resolve("exported").resolve(name))
          .hasSameBinaryContentAs(folder.resolve("whole/model").resolve(name));
    }
    assertThat(
            Files.readString(
                folder.resolve("exported/model.safetensors"), StandardCharsets.ISO_8859_1))
        .contains("wte.weight")
        .doesNotContain("lm_head");
    Invocation.of("export", last, folder.resolve("exported")).refused("--overwrite");
    Invocation.of("export", folder.resolve("broken"), folder.resolve("other"))
        .refused("the newest, " + last);
    Invocation.of("export", last, folder.resolve("other"), "--dtype fp64")
        .refused("[FP32, BF16, FP16]");
    Invocation.of("export", last.resolve("manifest.json"), folder.resolve("other"))
        .refused("it is a file");
    Invocation.of("export", last.resolveSibling("step-5"), folder.resolve("other"))
        .refused("there is no " + last.resolveSibling("step-5"));
  }

  @Test
  void heldOutLossesAreTheSameWhetherOrNotTheHostRunsAhead() throws IOException {
    String job = "--ranks 1 --set train.steps=14 --set data.holdout=4 --set train.eval_every=";
    train("ahead", job + 6).succeeded();
    train("paused", job + 1).succeeded();
    assertThat(losses(folder.resolve("ahead"))).isEqualTo(losses(folder.resolve("paused")));
    assertThat(Files.readAllLines(folder.resolve("ahead/eval.jsonl")))
        .hasSize(4)
        .isSubsetOf(Files.readAllLines(folder.resolve("paused/eval.jsonl")));
  }

  @Test
  void theCheckpointOfTheFirstReleaseStillResumes() throws IOException {
    train("run", "--ranks 4 --set zero_optimization.stage=1", FROM_FIXTURE).succeeded();
    double[] expected =
        Files.readAllLines(FIXTURE.resolve("losses.txt")).stream()
            .mapToDouble(Double::parseDouble)
            .toArray();
    assertThat(losses(folder.resolve("run")).stream().mapToDouble(loss -> loss).toArray())
        .containsExactly(expected, within(1e-5));
  }

  /** A load keeps the error feedback only under the same name for its layout. */
  @Test
  void theErrorFeedbackOfTheFirstReleaseStillGoesOn() throws IOException {
    Path before = FIXTURE.resolve("step-3-loco");
    Invocation.of(
            "train",
            JOB,
            FIXTURE.resolve("loco.json"),
            "--device cpu --ranks 2 --set train.save_every=3 --output",
            folder,
            Invocation.set("train.resume", before))
        .succeeded();
    assertThat(layout(folder.resolve("checkpoints/step-6"))).isNotEmpty().isEqualTo(layout(before));
  }

  /** Feedback that started from zero would leave the first gradients as they are without any. */
  @Test
  void storedErrorFeedbackGoesIntoTheFirstStep() throws IOException {
    String without = "--set zero_optimization.zeropp_loco_param=null";
    assertThat(firstNorm("step-3", "")).isEqualTo(firstNorm("step-3", without));
    assertThat(firstNorm("step-3-loco", ""))
        .isNotEqualTo(firstNorm("step-3-loco", without))
        .isCloseTo(firstNorm("step-3", ""), withinPercentage(10));
  }

  private double firstNorm(String checkpoint, String option) throws IOException {
    Path output = Files.createTempDirectory(folder, checkpoint);
    Invocation.of(
            "train",
            JOB,
            FIXTURE.resolve("loco.json"),
            // One micro-batch, or the second would get the feedback of the first.
            "--set train_micro_batch_size_per_gpu=2",
            "--device cpu --ranks 2 --set train.steps=4 --set train.export=false --output",
            output,
            Invocation.set("train.resume", FIXTURE.resolve(checkpoint)),
            option)
        .succeeded();
    return Invocation.metrics(output).getFirst().get("grad_norm").asDouble();
  }

  private static String layout(Path checkpoint) throws IOException {
    return Invocation.JSON
        .readTree(checkpoint.resolve("manifest.json").toFile())
        .get("layout")
        .asText();
  }

  @Test
  void aDamagedCheckpointIsPassedOverAndKept() throws IOException {
    train("run", "--set train.save_every=3").succeeded();
    List<Double> before = losses(folder.resolve("run"));
    Files.delete(folder.resolve("run/checkpoints/step-6/rank-0.safetensors"));
    Files.createDirectory(folder.resolve("run/checkpoints/.step-9.partial-" + new UUID(0, 0)));
    assertThat(train("run", "--set train.resume=true").succeeded().err())
        .contains("falling back to", "step-3", "rank-0.safetensors is missing");
    assertThat(losses(folder.resolve("run"))).isEqualTo(before);
    assertThat(checkpoints("run")).containsExactlyInAnyOrder("step-3", "aside-step-6");
    Files.delete(folder.resolve("run/checkpoints/step-3/manifest.json"));
    train("run", "--set train.resume=true").refused("no checkpoint", "step-3");
    assertThat(losses(folder.resolve("run"))).isEqualTo(before);
  }

  @Test
  void whatCannotGoOnIsRefused() {
    train("run", FROM_FIXTURE, "--set model.config.n_head=1")
        .refused("another model", "n_head is 2, not 1");
    train("run", FROM_FIXTURE, "--set train.steps=2").refused("step 3", "train.steps is 2");
    train("run", "--set train.resume=true --overwrite").refused("--overwrite", "train.resume");
    Invocation.of("train", JOB, "--set train.resume=true").refused("--output");
  }

  @Test
  void aFinishedRunWithoutCheckpointsIsNotReplaced() throws IOException {
    train("run", "--set train.steps=2").succeeded();
    train("run", "--set train.resume=true").refused("finished run", "--overwrite");
    assertThat(losses(folder.resolve("run"))).hasSize(2);
  }

  @Test
  void aModelKeyThatOnlyOneSideHasIsRefusedIfItChangesTheMathematics() {
    train("run", FROM_FIXTURE, "--set train.steps=4 --set model.config.layer_norm_epsilon=0.5")
        .refused("another model", "layer_norm_epsilon was the default and is now 0.5");
    train("run", FROM_FIXTURE, "--set train.steps=4 --set model.config.layer_norm_epsilon=1e-5")
        .succeeded();
  }

  @Test
  void twoJobsCannotWriteOneFolder() {
    try (FolderLock _ =
        new OutputFolder(folder.resolve("run"))
            .claim(
                new OutputChecks(
                    new StartMode(false, true, Optional.empty()),
                    new JobInputs(List.of()),
                    Optional.empty(),
                    false))) {
      train("run", "--set train.resume=true").refused("another job");
    }
  }
}
