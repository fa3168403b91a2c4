package io.zero4j.trainer.job;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.trainer.data.RandomTokens;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.StartMode;
import io.zero4j.trainer.output.StepMetrics;
import java.io.PrintWriter;
import java.io.Writer;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Bad steps whose weights pass every test that can be made before they are saved. */
class RunCheckpointsTest {
  @TempDir Path folder;

  /** Makes a step for each letter, of which an {@code x} is reported as skipped. */
  private void after(String steps, Consumer<RunCheckpoints> end) {
    Path file = Path.of("src/test/resources/checkpoint-format-1/job.json");
    TrainingJob job =
        TrainingJob.of(ZeroConfig.load(file), 1, false)
            .with(Map.of("train.save_every", 2, "train.keep", 1), 1);
    Samples samples = job.samples(new RandomTokens(0, job.model().vocabulary()));
    StartMode start = new StartMode(false, false, Optional.empty());
    PrintWriter console = new PrintWriter(Writer.nullWriter());
    TrainingRun run =
        new TrainingRun(job, samples, new OutputFolder(folder), start, console, false);
    CpuRanks.run(
        1,
        job.resolved().timeout(),
        location -> {
          try (RankTrainer trainer = new RankTrainer(job, location, samples)) {
            RunCheckpoints checkpoints =
                new RunCheckpoints(run, location, trainer, console::println);
            checkpoints.begin(start, Optional.empty());
            for (char kind : steps.toCharArray()) {
              StepMetrics step = trainer.step();
              checkpoints.after(kind == 'x' ? skipped(step) : step, () -> {});
            }
            end.accept(checkpoints);
          }
          return true;
        });
  }

  private static StepMetrics skipped(StepMetrics step) {
    return new StepMetrics(
        step.step(), step.loss(), Double.NaN, step.learningRate(), true, 1, 1, 0, List.of());
  }

  private String[] saved() {
    return folder.resolve("checkpoints").toFile().list();
  }

  @Test
  void aCheckpointThatNoStepHasTrainedFromReplacesNone() {
    assertThatThrownBy(() -> after("....xx", checkpoints -> checkpoints.finish(6, true)))
        .hasMessageContainingAll("from step 5 on", "go on from " + folder + "/checkpoints/step-2");
    assertThat(saved()).containsExactlyInAnyOrder("step-2", "diverged-step-4", "diverged-step-6");
  }

  @Test
  void oneBadBatchOnlyDelaysACheckpoint() {
    after("...x.", checkpoints -> checkpoints.finish(5, true));
    assertThat(saved()).containsExactly("step-5");
  }
}
