package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.trainer.launch.RankProcesses;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A JVM that takes its pages for 64 KiB, as on Grace, swaps to disk and saves. */
class LargePagesTest {
  @Test
  void itsFilesKeepToThosePagesAndItsCheckpointResumesOnOthers(@TempDir Path folder)
      throws Exception {
    Path job =
        Files.writeString(
            folder.resolve("job.json"),
            """
            model: {dropout: 0, config: {model_type: "gpt2", vocab_size: 50, n_positions: 8,
                                         n_embd: 64, n_layer: 1, n_head: 2}}
            data: {format: "random", sequence_length: 8}
            train: {steps: 3, export: false, save_every: 2}
            runtime: {device: "cpu"}
            train_micro_batch_size_per_gpu: 1
            optimizer: {type: "AdamW"}
            zero_optimization: {stage: 2, offload_optimizer: {device: "nvme", nvme_path: "."}}
            """);
    Path large = folder.resolve("large");
    List<String> command = RankProcesses.javaLikeThis();
    command.addAll(List.of("-Dzero4j.pageBytes=65536", Main.class.getName(), "train"));
    command.addAll(List.of(job.toString(), "--output", large.toString()));
    Path log = folder.resolve("log");
    Process child =
        new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile()).start();
    try {
      assertThat(child.waitFor(Duration.ofMinutes(3)) && child.exitValue() == 0)
          .as(Files.readString(log))
          .isTrue();
    } finally {
      child.destroyForcibly();
    }
    Path checkpoint = large.resolve("checkpoints/step-2");
    ByteBuffer part = ByteBuffer.wrap(Files.readAllBytes(checkpoint.resolve("rank-0.safetensors")));
    assertThat(Long.BYTES + part.order(ByteOrder.LITTLE_ENDIAN).getLong()).isEqualTo(65536);

    Path usual = folder.resolve("usual");
    Invocation.of("train", job, Invocation.set("train.resume", checkpoint), "--output", usual)
        .succeeded();
    JsonNode resumed = Invocation.metrics(usual).getLast();
    assertThat(resumed.get("loss")).isEqualTo(Invocation.metrics(large).getLast().get("loss"));
  }
}
