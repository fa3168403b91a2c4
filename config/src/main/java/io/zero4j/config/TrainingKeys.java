package io.zero4j.config;

import static io.zero4j.config.Key.applied;
import static io.zero4j.config.Key.ignored;
import static io.zero4j.config.Key.unsupported;
import static io.zero4j.config.ValueType.COUNT;
import static io.zero4j.config.ValueType.FLAG;
import static io.zero4j.config.ValueType.FRACTION;
import static io.zero4j.config.ValueType.NOT_NEGATIVE;
import static io.zero4j.config.ValueType.POSITIVE;
import static io.zero4j.config.ValueType.WHOLE;
import static io.zero4j.config.ValueType.number;
import static io.zero4j.config.ValueType.oneOf;
import static io.zero4j.config.ValueType.whole;

import java.util.List;

/** DeepSpeed's keys for the arithmetic of training. */
final class TrainingKeys {
  private static final String OPTIMIZER = Optimizers.PARAMS;
  private static final String SCHEDULER = Schedules.PARAMS;
  private static final String ONE_KERNEL = "each optimizer has one fused implementation";
  private static final ValueType BELOW_ONE =
      number("a number from 0 to below 1", x -> x >= 0 && x < 1);
  private static final ValueType BETAS =
      new ValueType(
          "two numbers from 0 to below 1",
          list ->
              list.isArray()
                  && list.size() == 2
                  && list.valueStream().allMatch(BELOW_ONE.accepts()));
  private static final ValueType FLOAT_TYPE =
      new ValueType(
          "one of fp32, bf16, fp16",
          oneOf("fp32", "float32", "float", "bf16", "bfloat16", "fp16", "float16", "half")
              .accepts());

  private TrainingKeys() {}

  static List<Key> batch() {
    return List.of(
        applied(
            BatchSizeResolver.GLOBAL,
            COUNT,
            "Samples in a step: micro-batch x accumulation x ranks. Any two give the third"),
        applied(BatchSizeResolver.MICRO, COUNT, "Samples in one rank's forward pass"),
        applied(
            BatchSizeResolver.ACCUMULATION,
            COUNT,
            "Micro-batches in a step; 1 unless it follows from the other two"),
        applied(
            "gradient_clipping",
            NOT_NEGATIVE,
            "The largest global gradient norm; 0 is off. By default 1.0, but off in the Java API"),
        ignored("prescale_gradients", FLAG, "it moves a division, which changes only rounding"),
        ignored(
            "gradient_predivide_factor",
            POSITIVE,
            "it moves a division, which changes only rounding"),
        unsupported(
            "gradient_allreduce_op",
            oneOf("mean", "sum"),
            "summing gradients without averaging",
            value -> value.asText().equalsIgnoreCase("sum")));
  }

  static List<Key> optimizer() {
    return List.of(
        applied(
            Optimizers.TYPE,
            oneOf("Adam", "AdamW", "AdamW8bit", "Muon", "SGD", "Lion", "Adagrad"),
            "The update rule. AdamW8bit keeps its moments in 8 bits. Muon updates the blocks' matrices, and AdamW the rest"),
        applied(
            OPTIMIZER + "lr",
            NOT_NEGATIVE,
            "The learning rate; by default 0.001, for Adagrad 0.01"),
        applied(
                OPTIMIZER + "weight_decay",
                NOT_NEGATIVE,
                "For every parameter, biases and norms too")
            .orElse("0"),
        applied(OPTIMIZER + "betas", BETAS, "Adam, AdamW, Lion: the decay of the moments")
            .orElse("[0.9, 0.999]"),
        applied(
            OPTIMIZER + "eps", POSITIVE, "Adam, AdamW: by default 1e-8. Adagrad: by default 1e-10"),
        applied(
                OPTIMIZER + "bias_correction",
                FLAG,
                "Adam, AdamW: correct the moments for starting at 0")
            .orElse("true"),
        applied(
                OPTIMIZER + "adam_w_mode",
                FLAG,
                "Adam: decay as AdamW does; false adds decay to the gradient")
            .orElse("true"),
        applied(
            OPTIMIZER + "muon_lr",
            NOT_NEGATIVE,
            "Muon: the learning rate of the matrices, which a schedule moves in proportion to lr; by default lr"),
        applied(
            OPTIMIZER + "momentum",
            FRACTION,
            "SGD, Muon: the decay of the velocity; by default 0, for Muon 0.95"),
        applied(
                OPTIMIZER + "dampening",
                FRACTION,
                "SGD: the share of the gradient that the velocity leaves out")
            .orElse("0")
            .only(
                new KeyCondition(
                    "with momentum", values -> values.number(OPTIMIZER + "momentum") > 0)),
        applied(OPTIMIZER + "nesterov", FLAG, "SGD: Nesterov's momentum").orElse("false"),
        applied(
                OPTIMIZER + "lr_decay",
                NOT_NEGATIVE,
                "Adagrad: the decay of the learning rate with each step")
            .orElse("0"),
        applied(
                OPTIMIZER + "initial_accumulator_value",
                NOT_NEGATIVE,
                "Adagrad: what the sum of squares starts from")
            .orElse("0"),
        unsupported(OPTIMIZER + "amsgrad", FLAG, "AMSGrad"),
        unsupported(OPTIMIZER + "maximize", FLAG, "maximizing the loss"),
        unsupported(
            OPTIMIZER + "max_grad_norm",
            NOT_NEGATIVE,
            "clipping inside the optimizer (use gradient_clipping)"),
        ignored(OPTIMIZER + "torch_adam", FLAG, ONE_KERNEL),
        ignored(OPTIMIZER + "fused", FLAG, ONE_KERNEL),
        ignored(OPTIMIZER + "foreach", FLAG, ONE_KERNEL),
        ignored(OPTIMIZER + "use_triton", FLAG, ONE_KERNEL),
        ignored("optimizer.legacy_fusion", FLAG, ONE_KERNEL),
        ignored("zero_force_ds_cpu_optimizer", FLAG, ONE_KERNEL),
        ignored("zero_allow_untested_optimizer", FLAG, "every optimizer works at every stage"));
  }

  static List<Key> scheduler() {
    return List.of(
        applied(
            Schedules.TYPE,
            oneOf(
                "WarmupLR",
                "WarmupDecayLR",
                "WarmupCosineLR",
                "WarmupStableDecayLR",
                "OneCycle",
                "LRRangeTest"),
            "The schedule of the learning rate; by default it is constant"),
        applied(SCHEDULER + "warmup_num_steps", COUNT, "The length of the warm-up; 1 counts as 2")
            .orElse("1000"),
        applied(
            SCHEDULER + "warmup_ratio",
            FRACTION,
            "The same as a fraction of total_num_steps, or else of the run, rounded up"),
        applied(
                SCHEDULER + "decay_ratio",
                FRACTION,
                "WarmupStableDecayLR: the fraction of total_num_steps, at their end, in which the learning rate falls")
            .orElse("0.1"),
        applied(SCHEDULER + "warmup_type", oneOf("log", "linear"), "The shape of the warm-up")
            .orElse("log"),
        applied(
                SCHEDULER + "warmup_min_lr",
                NOT_NEGATIVE,
                "WarmupLR, WarmupDecayLR, WarmupStableDecayLR: the lowest learning rate")
            .orElse("0"),
        applied(
            SCHEDULER + "warmup_max_lr",
            NOT_NEGATIVE,
            "WarmupLR, WarmupDecayLR, WarmupStableDecayLR: the peak; by default lr"),
        applied(
            SCHEDULER + "total_num_steps",
            COUNT,
            "The schedules that decay: where that ends; required"),
        applied(
                SCHEDULER + "warmup_min_ratio",
                FRACTION,
                "WarmupCosineLR: the start, as a fraction of lr")
            .orElse("0"),
        applied(
                SCHEDULER + "cos_min_ratio",
                FRACTION,
                "WarmupCosineLR: the end, as a fraction of lr")
            .orElse("1e-4"),
        unsupported(
            SCHEDULER + "last_batch_iteration",
            WHOLE,
            "starting a schedule midway",
            value -> value.asLong() != -1));
  }

  static List<Key> precision() {
    KeyCondition fp16 = KeyCondition.on(Precisions.FP16);
    KeyCondition dynamic =
        new KeyCondition(
            "with a dynamic loss scale", values -> values.number("fp16.loss_scale") == 0);
    return List.of(
        bf16(applied(Precisions.BF16, FLAG, "Compute in bf16, over fp32 masters").orElse("false")),
        applied(Precisions.FP16, FLAG, "Compute in fp16, over fp32 masters, with a scaled loss")
            .orElse("false"),
        applied("fp16.loss_scale", NOT_NEGATIVE, "A fixed loss scale; 0 makes it dynamic")
            .orElse("0")
            .only(fp16),
        applied("fp16.initial_scale_power", whole(0, 126), "The scale starts at 2 to this power")
            .orElse("16")
            .only(fp16)
            .only(dynamic),
        applied(
                "fp16.loss_scale_window",
                COUNT,
                "Steps without overflow after which the scale doubles")
            .orElse("1000")
            .only(fp16)
            .only(dynamic),
        applied("fp16.hysteresis", COUNT, "Overflows that it takes to halve the scale")
            .orElse("2")
            .only(fp16)
            .only(dynamic),
        applied("fp16.consecutive_hysteresis", FLAG, "Whether those must come in a row")
            .orElse("false")
            .only(fp16)
            .only(dynamic),
        applied("fp16.min_loss_scale", NOT_NEGATIVE, "An overflow at this scale fails the run")
            .orElse("1")
            .only(fp16)
            .only(dynamic),
        applied(
            Precisions.ACCUMULATION,
            FLOAT_TYPE,
            "The type in which gradients are summed; by default fp32 with accumulation over fp32 masters, else the model's"),
        applied(
            Precisions.WIRE,
            FLOAT_TYPE,
            "The type in which gradients are reduced; by default the model's"),
        ignored("fp16.auto_cast", FLAG, "the model chooses the type of its inputs"),
        unsupported("fp16.fp16_master_weights_and_grads", FLAG, "keeping master weights in 16 bits")
            .only(fp16),
        bf16(
            applied(
                    Precisions.BF16_MASTERS,
                    FLAG,
                    "Keep no fp32 masters: the weights are rounded stochastically, and gradients are summed in bf16")
                .orElse("false")
                .only(KeyCondition.on(Precisions.BF16))),
        applied(
                Precisions.SPLIT_MASTERS,
                FLAG,
                "Keep fp32 masters as their bf16 weights and 16 more bits, which is exact and saves 2 bytes each. On under FP8")
            .only(Precisions.MASTERS_BESIDE_WEIGHTS)
            .only(KeyCondition.GRAPH),
        bf16(
            applied(
                    Precisions.BF16_MOMENTS,
                    FLAG,
                    "Keep the optimizer's moments in bf16, rounded stochastically")
                .orElse("false")
                .only(KeyCondition.on(Precisions.BF16))),
        bf16(
            ignored(
                "bf16.check_grad_overflow",
                FLAG,
                "gradients that are not finite never reach the weights")),
        bf16(
            ignored(
                "bf16.immediate_grad_update", FLAG, "gradients are always summed as they appear")));
  }

  static List<Key> autocast() {
    return List.of(
        applied(
                Precisions.AUTOCAST,
                FLAG,
                "Accepted where bf16 or fp16 is enabled, which already runs the ops in that type")
            .orElse("false"),
        applied(
                Precisions.AUTOCAST_TYPE,
                oneOf(
                    "bf16",
                    "bfloat16",
                    "torch.bfloat16",
                    "fp16",
                    "float16",
                    "half",
                    "torch.float16",
                    "torch.half"),
                "It must be the type that is enabled")
            .only(KeyCondition.on(Precisions.AUTOCAST)),
        ignored(
            "torch_autocast.lower_precision_safe_modules",
            ValueType.ANY,
            "communication_data_type gives the type in which all gradients are reduced"));
  }

  private static Key bf16(Key key) {
    return key.formerly("bfloat16" + key.name().substring("bf16".length()));
  }
}
