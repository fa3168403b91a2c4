package io.zero4j.models.lora;

import io.zero4j.graph.Lora;
import io.zero4j.models.file.ConfigFile;
import io.zero4j.runtime.BadInputException;
import java.util.List;
import java.util.Set;

/**
 * The part of PEFT's {@code LoraConfig} that we follow.
 *
 * @param source what messages call it
 * @param modulesToSave endings of the names of modules that are trained whole
 */
public record LoraConfig(
    String source,
    int rank,
    double alpha,
    double dropout,
    boolean rankStabilized,
    TargetModules targets,
    List<String> modulesToSave) {
  /** Keys that change nothing once an adapter has weights. PEFT itself corrects fan_in_fan_out. */
  private static final Set<String> INERT =
      Set.of(
          "auto_mapping",
          "base_model_name_or_path",
          "eva_config",
          "fan_in_fan_out",
          "inference_mode",
          "layers_pattern",
          "megatron_core",
          "peft_version",
          "qalora_group_size",
          "revision",
          "runtime_config");

  /** Every other way to start an adapter also changes the base's weights. */
  private static final Set<String> PLAIN_STARTS = Set.of("gaussian", "eva", "orthogonal");

  private static final String CURE =
      "that is not supported. Use an adapter without it, or merge this one with PEFT's merge_and_unload and name the result in model.path";

  /**
   * Reads an {@code adapter_config.json}.
   *
   * @throws BadInputException for any other option that is switched on, be it of a later PEFT
   */
  static LoraConfig read(ConfigFile file, String source) {
    if (!file.text("peft_type", "").equals("LORA")) {
      throw file.refuse("peft_type", "only LORA is supported, so use such an adapter");
    }
    if (file.has("task_type") && !file.text("task_type", "").equals("CAUSAL_LM")) {
      throw file.refuse("task_type", "only CAUSAL_LM is supported, so use such an adapter");
    }
    if (!file.text("bias", "none").equals("none")) {
      throw file.refuse("bias", CURE);
    }
    String start = "init_lora_weights";
    if (file.isText(start) && !PLAIN_STARTS.contains(file.text(start, ""))) {
      throw file.refuse(start, CURE);
    }
    String targets = "target_modules";
    LoraConfig config =
        new LoraConfig(
            source,
            file.size("r", 8, 1 << 16),
            file.number("lora_alpha", 8),
            file.number("lora_dropout", 0),
            file.flag("use_rslora", false),
            file.isText(targets)
                ? TargetModules.of(file.text(targets, ""), source)
                : TargetModules.of(file.texts(targets)),
            file.texts("modules_to_save"));
    for (String key : file.unread().toList()) {
      if (!INERT.contains(key) && file.isSwitchedOn(key)) {
        throw file.refuse(key, CURE);
      }
    }
    return config;
  }

  /** For every linear layer. */
  Lora lora() {
    Lora plain = Lora.of(rank, alpha).withDropout(dropout);
    return rankStabilized ? plain.rankStabilized() : plain;
  }

  BadInputException refuse(String key, String fault) {
    return new BadInputException(source + ": " + key + " " + fault);
  }
}
