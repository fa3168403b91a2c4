package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Two epochs of 12 samples, one on each rank in a step, so that the batch follows the ranks. */
class ResumedEpochsTest {
  @TempDir Path folder;

  @BeforeEach
  void writeJob() throws IOException {
    Files.writeString(folder.resolve("text.txt"), "x".repeat(12 * 8 + 1));
    Files.writeString(
        folder.resolve("job.json"),
        """
        model: {config: {model_type: "gpt2", vocab_size: 128, n_positions: 8, n_embd: 8, n_layer: 1, n_head: 2}}
        data: {path: "text.txt", sequence_length: 8, cache: "tokens"}
        train: {epochs: 2, save_every: 2, resume: true, sample_tokens: 0}
        train_micro_batch_size_per_gpu: 1
        optimizer: {type: "AdamW"}
        scheduler: {type: "WarmupCosineLR", params: {warmup_num_steps: 2, total_num_steps: "auto"}}
        csv_monitor: {enabled: true}
        """);
  }

  private Invocation train(int ranks, String options) {
    return Invocation.of(
        "train",
        folder.resolve("job.json"),
        "--device cpu --ranks " + ranks + options + " --output",
        folder.resolve("run"));
  }

  private List<Integer> samplesSeen() throws IOException {
    try (var files = Files.walk(folder.resolve("run/csv_monitor"))) {
      Path losses =
          files.filter(file -> file.toString().endsWith("train_loss.csv")).findAny().orElseThrow();
      return Files.readAllLines(losses).stream()
          .skip(1)
          .map(line -> Integer.valueOf(line.split(",")[0]))
          .toList();
    }
  }

  @Test
  void fewerRanksTrainOnWhatIsLeft() throws IOException {
    train(4, " --set train.steps=4").succeeded();
    assertThat(train(2, "").succeeded().err())
        .contains("global batch was 4 and is now 2", "ends at step 8", "train_batch_size to 4");
    assertThat(samplesSeen()).containsExactly(4, 8, 12, 16, 18, 20, 22, 24);
    assertThat(train(2, "").succeeded().err()).doesNotContain("global batch was");
    assertThat(samplesSeen()).hasSize(8);
  }

  @Test
  void moreRanksGoOnFromAStepThatTheyAloneWouldNotReach() throws IOException {
    train(2, " --set train.steps=8").succeeded();
    train(4, "").succeeded();
    assertThat(samplesSeen()).hasSize(10).endsWith(16, 20, 24);
  }

  @Test
  void aFinishedRunStaysFinishedOnOtherRanks() throws IOException {
    train(4, "").succeeded();
    byte[] model = Files.readAllBytes(folder.resolve("run/model/model.safetensors"));
    train(1, "").succeeded();
    assertThat(samplesSeen()).hasSize(6);
    assertThat(folder.resolve("run/model/model.safetensors")).hasBinaryContent(model);
    train(1, " --set train.epochs=1").refused("sample 24", "train.epochs ends at 12");
  }

  @Test
  void aDamagedCheckpointDoesNotDecideTheCount() throws IOException {
    train(4, " --set train.steps=2").succeeded();
    train(1, " --set train.steps=4").succeeded();
    Path damaged = folder.resolve("run/checkpoints/step-4/rank-0.safetensors");
    byte[] bytes = Files.readAllBytes(damaged);
    bytes[bytes.length - 1] ^= 1;
    Files.write(damaged, bytes);
    assertThat(train(4, "").succeeded().err())
        .contains("falling back to", "step-2", "ends at step 6");
    assertThat(samplesSeen()).containsExactly(4, 8, 12, 16, 20, 24);
  }
}
