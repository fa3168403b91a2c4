package io.zero4j.config;

import static io.zero4j.config.Configs.CPU;
import static io.zero4j.config.Configs.JOB;
import static io.zero4j.config.Configs.job;
import static io.zero4j.config.Configs.of;
import static io.zero4j.config.Configs.row;
import static io.zero4j.config.Configs.sharding;
import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.config.Report.Effect;
import io.zero4j.config.syntax.Hjson;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Optimizer;
import io.zero4j.sharding.optim.Sgd;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class MergedConfigTest {
  @Test
  void aLaterValueWinsButAutoNeverDoes() {
    String[] files = {"gradient_clipping: 2", "gradient_clipping: 3", "gradient_clipping: auto"};
    assertThat(sharding(files).clipNorm()).isEqualTo(3);
    assertThat(row("gradient_clipping", files).effect()).isEqualTo(Effect.RESOLVED);
    assertThat(row("gradient_clipping", files).value().asInt()).isEqualTo(3);
  }

  @Test
  void aLaterFileCuresAWrongValueAndNullTakesOneBack() {
    assertThat(sharding("zero_optimization: {stage: 4}", "zero_optimization: {stage: 2}").stage())
        .isEqualTo(2);
    assertThat(
            sharding(
                    "scheduler: {type: \"OneCycle\", params: {cycle_min_lr: 1}}", "scheduler: null")
                .optimizer()
                .learningRate())
        .isEqualTo(new LearningRateSchedule.Constant(1e-3));
    assertThat(sharding("zero_optimization: {stage: 2}", "zero_optimization: {}").stage())
        .isEqualTo(2);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      gradient_accumulation_steps: 5                       | 40 | 4 | 5
      train_micro_batch_size_per_gpu: 2                    | 12 | 2 | 3
      train_batch_size: 48                                 | 48 | 4 | 6
      train_batch_size: 14                                 | 14 | 7 | 1
      train_batch_size: 20, gradient_accumulation_steps: 2 | 20 | 5 | 2
      train_batch_size: "auto"                             | 24 | 4 | 3
      """)
  void earlierBatchSizesGiveWayOneAtATime(String later, int global, int micro, int accumulation) {
    String earlier =
        "train_batch_size: 24, train_micro_batch_size_per_gpu: 4, gradient_accumulation_steps: 3";
    ResolvedConfig resolved = of(JOB, earlier, later).resolve(CPU);
    assertThat(resolved.batch()).contains(new BatchSizes(global, micro, accumulation));
    assertThat(resolved.sharding().accumulation()).isEqualTo(accumulation);
  }

  @Test
  void aNewOptimizerLosesTheEarlierParamsExceptThoseOnAuto() {
    String earlier = "optimizer: {params: {lr: 0.5, weight_decay: 0.1, eps: 1e-6}}";
    String later = "optimizer: {type: \"SGD\", params: {lr: \"auto\", betas: \"auto\"}}";
    assertThat(sharding(earlier, later).optimizer())
        .isEqualTo(new Optimizer(new Sgd(0, 0, false), new LearningRateSchedule.Constant(0.5), 0));
    assertThat(row("optimizer.params.eps", earlier, later).reason()).contains("it was for AdamW");
    assertThat(sharding(earlier, "optimizer: {type: \"adamw\"}").optimizer().weightDecay())
        .isEqualTo(0.1);
  }

  @Test
  void aLaterChoiceOfModelReplacesAnEarlierOne() {
    Job.Model model =
        job(
                "model: {recompute: true, config: {n_embd: 8, rope: {type: \"auto\"}, n_inner: null}}",
                "model: {config: {n_embd: 16}}")
            .job()
            .model();
    assertThat(model.recompute()).isTrue();
    assertThat(((Job.InlineConfig) model.source()).json())
        .isEqualTo(Hjson.parse("", "n_embd: 16, rope: {type: \"auto\"}, n_inner: null").json());
    assertThat(job("model: {config: {n_embd: 8}}", "model: {path: \"m\"}").job().model().source())
        .isEqualTo(new Job.Folder(Path.of("m")));
  }

  @Test
  void aPathIsRelativeToItsFileOrInAnAssignmentToTheWorkingFolder(@TempDir Path folder)
      throws IOException {
    ConfigLayer file =
        ConfigLayer.read(
            Files.writeString(
                folder.resolve("job.json"),
                "model: {path: \"m\"}\ndata: {path: \"a.txt\", sequence_length: 4}"));
    Job job =
        new MergedConfig(List.of(file, ConfigLayer.assign("--set", List.of("data.path=b=#1.txt"))))
            .job();
    assertThat(job.model().source()).isEqualTo(new Job.Folder(folder.resolve("m")));
    assertThat(job.data())
        .extracting(Job.Data::path, Job.Data::format, Job.Data::sequenceLength, Job.Data::shuffle)
        .containsExactly(Optional.of(Path.of("b=#1.txt")), Job.Format.TEXT, 4, true);
  }

  @Test
  void allAssignmentsCountAsOneFile() {
    ConfigLayer sets =
        ConfigLayer.assign(
            "--set",
            List.of(
                "optimizer.params.momentum=0.5",
                "optimizer={\"type\": \"SGD\"}",
                "train_batch_size=6",
                "train_batch_size=7",
                "gradient_accumulation_steps=2"));
    Report report = new MergedConfig(List.of(ConfigLayer.parse(JOB), sets)).review(CPU);
    assertThat(report.refused()).extracting(Report.Row::key).containsExactly("train_batch_size");
    assertThat(row(report, "optimizer.params.momentum").effect()).isEqualTo(Effect.APPLIED);
  }

  @Test
  void everyLeafOfEveryFileHasARow() {
    Report report =
        of("bfloat16: {enabled: true}, mine: {a: 1, b: {}}", "bf16: {enabled: false}")
            .review(Context.library(1, false));
    assertThat(report.rows())
        .extracting(Report.Row::key)
        .containsExactly("bfloat16.enabled", "mine.a", "mine.b", "bf16.enabled");
  }
}
