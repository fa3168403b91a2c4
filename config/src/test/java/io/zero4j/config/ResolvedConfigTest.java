package io.zero4j.config;

import static io.zero4j.config.Configs.CPU;
import static io.zero4j.config.Configs.GPU;
import static io.zero4j.config.Configs.JOB;
import static io.zero4j.config.Configs.assertRefused;
import static io.zero4j.config.Configs.job;
import static io.zero4j.config.Configs.of;
import static io.zero4j.config.Configs.row;
import static io.zero4j.config.Configs.sharding;
import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.config.Report.Effect;
import io.zero4j.prefetch.PrefetchSettings;
import io.zero4j.prefetch.SmBudget;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.sharding.optim.Adagrad;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.LearningRateSchedule.Ramp;
import io.zero4j.sharding.optim.Lion;
import io.zero4j.sharding.optim.Optimizer;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import java.time.Duration;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ResolvedConfigTest {
  private static final String AUTO_BUCKETS =
      """
      zero_optimization: {stage: 3, reduce_bucket_size: "auto", stage3_prefetch_bucket_size: "auto",
        stage3_param_persistence_threshold: "auto", stage3_max_live_parameters: "auto"}
      """;

  @Test
  void countsWithExponentsAreLongsAndZeroIsASize() {
    BucketPolicy buckets =
        sharding(
                """
        zero_optimization: {stage: 3, reduce_bucket_size: 0, stage3_param_persistence_threshold: 500000000.0,
          stage3_model_persistence_threshold: 9223372036854775807, stage3_max_reuse_distance: 1e12,
          stage3_max_live_parameters: 5E+8}
        """)
            .buckets();
    assertThat(buckets)
        .isEqualTo(
            new BucketPolicy(0, 500_000_000, Long.MAX_VALUE, 1_000_000_000_000L, 500_000_000));
  }

  @Test
  void autoBucketsAreWholeNumbersFromTheHiddenSize() {
    ResolvedConfig resolved = job(AUTO_BUCKETS).resolve(Context.job(1, false, 4096));
    assertThat(resolved.prefetch().prefetchElements()).isEqualTo(15_099_494);
    assertThat(resolved.sharding().buckets())
        .isEqualTo(
            new BucketPolicy(4096 * 4096, 40960, Long.MAX_VALUE, 1_000_000_000, 1_000_000_000));
    Report.Row row = row(resolved.report(), "zero_optimization.stage3_prefetch_bucket_size");
    assertThat(row.effect()).isEqualTo(Effect.RESOLVED);
    assertThat(row.value().toString()).isEqualTo("15099494");
  }

  @Test
  void autoNamesWhatItLacks() {
    assertThat(of(AUTO_BUCKETS).resolve(Context.library(1, false)).report().notes())
        .anyMatch(note -> note.contains("hidden size"));
    assertRefused(
        of(JOB, "train_micro_batch_size_per_gpu: auto"),
        CPU,
        "line 1: train_micro_batch_size_per_gpu",
        "no earlier value");
  }

  @Test
  void bothPrecisionsOnAutoPickAtMostOne() {
    String auto = "fp16: {enabled: \"auto\"}\nbf16: {enabled: \"auto\"}";
    assertThat(job(auto).resolve(CPU).sharding().precision()).isEqualTo(Precision.FP32);
    assertThat(job(auto).resolve(GPU).sharding().precision().compute()).isEqualTo(DataType.BF16);
    assertThat(job("fp16: {enabled: true}", auto).resolve(GPU).sharding().precision().compute())
        .isEqualTo(DataType.FP16);
  }

  @Test
  void anAutoScheduleTakesTheRateAndTheSteps() {
    String auto =
        """
        scheduler: {type: "WarmupDecayLR", params: {warmup_min_lr: "auto", warmup_max_lr: "auto",
          warmup_num_steps: "auto", total_num_steps: "auto"}}
        """;
    assertThat(sharding("optimizer: {params: {lr: 0.5}}", auto).optimizer().learningRate())
        .isEqualTo(new LearningRateSchedule.WarmupDecay(0, 0.5, new Ramp(2, false), 20));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "train_batch_size: 24, train_micro_batch_size_per_gpu: 4",
        "train_batch_size: 24, gradient_accumulation_steps: 3",
        "train_batch_size: \"auto\", train_micro_batch_size_per_gpu: 4, gradient_accumulation_steps: 3",
        "train_batch_size: 24, train_micro_batch_size_per_gpu: 4, gradient_accumulation_steps: 3"
      })
  void anyTwoBatchSizesGiveTheThird(String sizes) {
    ResolvedConfig resolved = of(JOB, sizes).resolve(CPU);
    assertThat(resolved.batch()).contains(new BatchSizes(24, 4, 3));
    assertThat(resolved.sharding().accumulation()).isEqualTo(3);
  }

  @Test
  void batchSizesThatDisagreeShowTheArithmetic() {
    assertRefused(
        of(
            JOB,
            "train_batch_size: 25, train_micro_batch_size_per_gpu: 4, gradient_accumulation_steps: 3"),
        CPU,
        "25 is not train_micro_batch_size_per_gpu 4 x gradient_accumulation_steps 3 x 2 ranks = 24");
    assertRefused(of(JOB, "train_batch_size: 7"), CPU, "7 is not a multiple of 2 ranks");
    assertRefused(
        of(JOB, "train_micro_batch_size_per_gpu: 2e9, gradient_accumulation_steps: 2e9"),
        CPU,
        "8000000000000000000");
  }

  @Test
  void inheritedDefaultsAreDeepSpeedsAndArePrinted() {
    ResolvedConfig resolved =
        job("optimizer: {type: \"adam\"}\nscheduler: {type: \"WarmupLR\"}").resolve(CPU);
    assertThat(resolved.sharding().optimizer())
        .isEqualTo(
            new Optimizer(
                new Adam(0.9, 0.999, 1e-8, true, true),
                new LearningRateSchedule.Warmup(0, 1e-3, new Ramp(1000, false)),
                0));
    assertThat(resolved.sharding().clipNorm()).isEqualTo(1);
    assertThat(String.join("\n", resolved.report().notes()))
        .contains("decoupled", "logarithmic", "which means 1.0");
  }

  @Test
  void aRunThatEndsWithinItsWarmUpIsToldSo() {
    String warmUp = "scheduler: {type: \"WarmupLR\", params: {warmup_num_steps: 20}}";
    assertThat(job(warmUp).resolve(CPU).report().notes())
        .anyMatch(note -> note.startsWith("warning: the run ends at step 20, before the warm-up"));
    assertThat(job(warmUp, "train: {steps: 21}").resolve(CPU).report().notes())
        .noneMatch(note -> note.startsWith("warning"));
  }

  @Test
  void eachOptimizerTakesItsParams() {
    assertThat(
            rule(
                "type: \"Adam\", params: {adam_w_mode: false, betas: [0.5, 0.6], eps: 0.1, bias_correction: false}"))
        .isEqualTo(new Adam(0.5, 0.6, 0.1, false, false));
    assertThat(rule("type: \"AdamW\", params: {adam_w_mode: false}"))
        .isEqualTo(new Adam(0.9, 0.999, 1e-8, true, true));
    assertThat(rule("type: \"SGD\", params: {momentum: 0.9, dampening: 0.1}"))
        .isEqualTo(new Sgd(0.9, 0.1, false));
    assertThat(rule("type: \"Lion\"")).isEqualTo(new Lion(0.9, 0.999));
    assertThat(rule("type: \"Adagrad\", params: {lr_decay: 0.1, initial_accumulator_value: 2}"))
        .isEqualTo(new Adagrad(1e-10, 0.1, 2));
  }

  @Test
  void gradientsAreSummedInFp32OnlyWithAccumulation() {
    String bf16 = "bf16: {enabled: true}";
    assertThat(sharding(bf16).precision().accumulation()).isEqualTo(DataType.BF16);
    assertThat(sharding(bf16, "gradient_accumulation_steps: 2").precision())
        .isEqualTo(new Precision(DataType.BF16, DataType.FP32, DataType.BF16, LossScaling.NONE));
    assertThat(sharding(bf16, "communication_data_type: float32").precision().wire())
        .isEqualTo(DataType.FP32);
  }

  @Test
  void theLossScaleIsDynamicUnlessGiven() {
    assertThat(sharding("fp16: {enabled: true, initial_scale_power: 32}").precision().lossScaling())
        .isEqualTo(new LossScaling(0x1p32, 1000, 2, false, 1));
    assertThat(sharding("fp16: {enabled: true, loss_scale: 128}").precision().lossScaling())
        .isEqualTo(LossScaling.fixed(128));
  }

  @Test
  void theGatherBucketLimitsMergingAtStagesOneAndTwoAlone() {
    String sizes = "zero_optimization: {reduce_bucket_size: 1e9, allgather_bucket_size: 10}";
    assertThat(
            IntStream.range(0, 4)
                .mapToObj(
                    stage ->
                        sharding(sizes, "zero_optimization: {stage: " + stage + "}")
                            .buckets()
                            .mergeLimit()))
        .containsExactly(1_000_000_000L, 10L, 10L, 1_000_000_000L);
  }

  @Test
  void ncclSettingsBecomeVariables() {
    ResolvedConfig resolved =
        job(
                """
        runtime: {sm_budget: 8, nccl: {algorithm: "Tree", protocol: "LL128", min_channels: 2, max_channels: 4, interface: "^docker,lo"}}
        """,
                "runtime: {nccl: {algorithm: {all_gather: \"PAT\"}}}")
            .resolve(GPU);
    assertThat(resolved.ncclEnvironment())
        .isEqualTo(
            Map.of(
                "NCCL_ALGO",
                "allgather:pat;allreduce:tree",
                "NCCL_PROTO",
                "LL128",
                "NCCL_MIN_NCHANNELS",
                "2",
                "NCCL_MAX_NCHANNELS",
                "4",
                "NCCL_SOCKET_IFNAME",
                "^docker,lo",
                "NCCL_MAX_CTAS",
                "8"));
  }

  @Test
  void aBudgetForEachRoleSetsNoVariable() {
    ResolvedConfig resolved =
        job("runtime: {sm_budget: 4}", "runtime: {sm_budget: {gather: 1}}").resolve(GPU);
    assertThat(resolved.prefetch().smBudget()).isEqualTo(new SmBudget.Fixed(1, 4));
    assertThat(resolved.ncclEnvironment()).isEmpty();
    assertThat(job("runtime: {sm_budget: \"auto\"}").resolve(GPU).prefetch().smBudget())
        .isEqualTo(new SmBudget.Auto());
  }

  @Test
  void runtimeDefaults() {
    ResolvedConfig resolved = job("zero_optimization: {stage: 3}").resolve(GPU);
    assertThat(resolved.prefetch())
        .isEqualTo(
            new PrefetchSettings(
                true,
                50_000_000,
                PrefetchSettings.Graphs.AUTO,
                SmBudget.UNLIMITED,
                false,
                false,
                PrefetchSettings.CommsLog.OFF));
    assertThat(resolved.timeout()).isEqualTo(Duration.ofMinutes(10));
    assertThat(resolved.allowTf32()).isFalse();
    assertThat(resolved.ranksPerNode()).isEmpty();
  }

  @Test
  void theCommsLoggerTakesDeepSpeedsNames() {
    String file =
        "comms_logger: {enabled: true, prof_all: false, prof_ops: [\"all_gather_into_tensor\"]}";
    assertThat(job(file).resolve(CPU).prefetch().commsLog().kinds())
        .containsExactly(Transfer.Kind.ALL_GATHER);
  }

  private static UpdateRule rule(String optimizer) {
    return sharding("optimizer: {" + optimizer + "}").optimizer().rule();
  }
}
