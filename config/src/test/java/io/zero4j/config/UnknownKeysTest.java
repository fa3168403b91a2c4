package io.zero4j.config;

import static io.zero4j.config.Configs.BATCH;
import static io.zero4j.config.Configs.CPU;
import static io.zero4j.config.Configs.JOB;
import static io.zero4j.config.Configs.assertRefused;
import static io.zero4j.config.Configs.job;
import static io.zero4j.config.Configs.of;
import static io.zero4j.config.Configs.row;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.config.Report.Effect;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class UnknownKeysTest {
  private static final String DEEPSPEED = "zero_optimization: {stage: 2}\n";

  @ParameterizedTest
  @CsvSource({
    "learning_rate, optimizer.params.lr",
    "train.learning_rate, optimizer.params.lr",
    "optimizer.lr, optimizer.params.lr",
    "num_train_epochs, train.epochs",
    "epochs, train.epochs",
    "per_device_train_batch_size, train_micro_batch_size_per_gpu",
    "max_grad_norm, gradient_clipping",
    "sequence_len, data.sequence_length",
    "training.max-steps, train.steps",
    "bf16, bf16.enabled",
    "output_dir, --output",
    "lora_r, write model.lora.r",
    "model.lora.use_dora, DoRA is not supported",
    "peft_config.r, write model.lora.r",
    "gradient_cliping, did you mean gradient_clipping?",
    "aio.depth, x-",
    "save_path, x-"
  })
  void aJobFileOrAnAssignmentHoldsOnlyOurKeys(String key, String cure) {
    assertRefused(of(JOB + key + ": 2", BATCH), CPU, "line 5: " + key + ":", cure);
    ConfigLayer assigned = ConfigLayer.assign("--set", List.of(key + "=2"));
    assertRefused(
        new MergedConfig(List.of(ConfigLayer.parse(JOB + BATCH), assigned)),
        CPU,
        "--set: " + key + ":",
        cure);
    assertThatThrownBy(() -> new MergedConfig(List.of(assigned)).requireWellFormed())
        .hasMessageContaining(cure);
  }

  @Test
  void anApplicationsKeyHidesNoneOfTheJobsButNullTakesOneBack() {
    String job = JOB + "learning_rate: 2e-5";
    assertRefused(of(job, BATCH, DEEPSPEED + "learning_rate: 1"), CPU, "line 5: learning_rate");
    assertThat(of(job, BATCH, "learning_rate: null").review(CPU).refused()).isEmpty();
  }

  @Test
  void notesAreFreeAndSilent() {
    String notes = "_comment: \"a\", $id: \"b\", x-common: {lr: 1}, aio: {_why: 2}";
    assertThat(of(JOB + notes, BATCH).resolve(CPU).report().warnings()).isEmpty();
  }

  @Test
  void aDeepSpeedFileKeepsItsApplicationsKeys() {
    String keys =
        """
        save_path: "out", model_path: "m", data_path: "d", learning_rate: 1, topology: {axes: [1]}
        log: {steps_per_print: 5}, zero_force_ds_cpu_optimization: false, fp32: {enabled: true}
        gradient_clipping: 1, gradient_clipping_old: 2, train_batch_size_str: "8 x 4"
        optimizer: {params: {lr: 1e-4}}
        """;
    Report report = job(DEEPSPEED + keys).resolve(CPU).report();
    assertThat(row(report, "topology.axes").effect()).isEqualTo(Effect.IGNORED);
    assertThat(row(report, "learning_rate").reason()).contains("optimizer.params.lr");
  }

  @ParameterizedTest
  @CsvSource({
    "gradient_cliping, gradient_clipping",
    "gradient_accumulation_step, gradient_accumulation_steps",
    "zero_optimisation.reduce_bucket_size, zero_optimization.reduce_bucket_size"
  })
  void butNoMisspeltOne(String written, String meant) {
    assertRefused(job(DEEPSPEED + written + ": 2"), CPU, written, "did you mean " + meant + "?");
  }

  @Test
  void aFileOfAnotherTrainersKeysIsNoDeepSpeedFile() {
    assertRefused(job("learning_rate: 2e-5"), CPU, "optimizer.params.lr");
  }

  @Test
  void ignoredKeysShareOneLineWithTheHintsLast() {
    String hints =
        """
        prescale_gradients: false, dump_state: true, memory_breakdown: true, sparse_gradients: true
        zero_allow_untested_optimizer: true, graph_harvesting: true, wandb: {a: 1, b: 2}
        zero_optimization: {stage: 2, reduce_scatter: true, offload_param: {device: "cpu"}}
        """;
    assertThat(job(hints).resolve(CPU).report().warnings())
        .singleElement()
        .asString()
        .startsWith("ignored zero_optimization.offload_param.device, prescale_gradients")
        .endsWith("and 2 more: `zero4j check` gives the reasons");
  }

  @Test
  void adviceNamesKeysThatExist() {
    List<String> advised =
        Pattern.compile("\\w+(\\.\\w+)+|(?<=: write )\\w+_\\w+\\b(?!\\.)")
            .matcher(TrainerNames.TABLE)
            .results()
            .map(MatchResult::group)
            .toList();
    assertThat(advised).hasSizeGreaterThan(30).allMatch(key -> Keys.find(key).isPresent());
  }
}
