package io.zero4j.trainer.job;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cluster.StopPoint;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.trainer.data.RandomTokens;
import io.zero4j.trainer.output.JobInputs;
import io.zero4j.trainer.output.MetricsLog;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.StartMode;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.function.LongConsumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A run on disks that are full, not shared, or that fail it at the end. */
class RunStorageTest {
  private static final JobInputs NO_INPUTS = new JobInputs(List.of());

  @TempDir Path folder;

  private static TrainingJob job(Map<String, Object> settings) {
    Path file = Path.of("src/test/resources/checkpoint-format-1/job.json");
    ZeroConfig.Builder config = ZeroConfig.load(file).toBuilder();
    settings.forEach(config::set);
    return TrainingJob.of(config.build(), 2, false);
  }

  private static void train(TrainingJob job, IntFunction<Path> outputs, LongConsumer afterStep) {
    StopPoint stop = new StopPoint();
    CpuRanks.run(
        2,
        job.resolved().timeout(),
        location ->
            new TrainingRun(
                    job,
                    job.samples(new RandomTokens(0, job.model().vocabulary())),
                    new OutputFolder(outputs.apply(location.world().rank())),
                    new StartMode(false, false, Optional.empty()),
                    new PrintWriter(Writer.nullWriter()),
                    false)
                .on(
                    location,
                    stop,
                    location.world().rank() == 0
                        ? step -> afterStep.accept(step.step())
                        : _ -> {}));
  }

  private DiskSpace withRoomFor(double checkpoints, Map<String, Object> settings) {
    OutputFolder output = new OutputFolder(folder);
    long each = new DiskSpace(job(settings), output, DiskSpace.Disk::of).checkpointBytes();
    return new DiskSpace(
        job(settings),
        output,
        _ -> new DiskSpace.Disk("one", (long) (checkpoints * (double) each)));
  }

  @Test
  void aFolderThatNotAllRanksSeeIsRefusedBeforeTheFirstStep(@TempDir Path other) {
    assertThatThrownBy(() -> train(job(Map.of()), rank -> rank == 0 ? folder : other, _ -> {}))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("rank 1 cannot see", "all nodes share");
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  void aFailedExportLeavesACheckpointOfTheLastStep() {
    LongConsumer block =
        _ -> {
          try {
            Files.writeString(folder.resolve("model"), "mine");
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        };
    assertThatThrownBy(() -> train(job(Map.of()), _ -> folder, block))
        .isInstanceOf(RunFailedException.class)
        .hasMessageContainingAll("cannot be written", "zero4j export");
    assertThat(Checkpoint.open(folder.resolve("checkpoints/step-6")).steps()).isEqualTo(6);
    assertThat(folder.resolve("model")).hasContent("mine");
  }

  @Test
  void weightsThatFp16CannotHoldAreRefusedBeforeTheFirstStep() {
    TrainingJob job =
        job(Map.of("train.export_dtype", "fp16", "model.config.initializer_range", 1e6));
    assertThatThrownBy(() -> train(job, _ -> folder, _ -> {}))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("too large for fp16");
    assertThat(folder).isEmptyDirectory();
  }

  /** That is how a supervisor knows whether a restart has checkpoints of its own. */
  @Test
  void onlyTheBeginningOfARunChangesTheGeneration() {
    OutputFolder output = new OutputFolder(folder);
    for (boolean overwrite : List.of(false, false, true)) {
      Optional<Object> before = output.generation();
      try (MetricsLog log =
          output.begin(new StartMode(overwrite, false, Optional.empty()), 0, _ -> {})) {
        Optional<Object> begun = output.generation();
        log.sync();
        assertThat(output.generation()).isEqualTo(begun).isNotEqualTo(before);
      }
    }
  }

  @Test
  void aResumeOnAFullDiskFirstRemovesWhatKeepDoesNotAskFor() {
    train(job(Map.of("train.save_every", 2)), _ -> folder, _ -> {});
    withRoomFor(5, Map.of("train.keep", 1, "train.save_every", 2)).prune(6, NO_INPUTS);
    assertThat(new OutputFolder(folder).checkpoints().steps()).containsExactly(6L, 4L);
    withRoomFor(0, Map.of("train.keep", 1, "train.save_every", 2)).prune(6, NO_INPUTS);
    assertThat(new OutputFolder(folder).checkpoints().steps()).containsExactly(6L);
  }

  @Test
  void aRunThatCannotFitItsDiskIsRefused() {
    Map<String, Object> keeping = Map.of("train.keep", 2, "train.save_every", 1);
    assertThat(withRoomFor(3.1, keeping).require(0, 0)).isEmpty();
    assertThat(withRoomFor(1.1, keeping).require(2, 2)).isEmpty();
    assertThatThrownBy(() -> withRoomFor(2.9, keeping).require(0, 0))
        .hasMessageContainingAll("room for 3 more checkpoints", "lower train.keep");
    assertThatThrownBy(() -> withRoomFor(0.3, Map.of()).require(0, 0))
        .hasMessageContaining("model needs");
    assertThat(withRoomFor(2.5, Map.of("train.save_every", 1)).require(0, 0).orElseThrow())
        .contains("room for 2 of this run's 6");
  }
}
