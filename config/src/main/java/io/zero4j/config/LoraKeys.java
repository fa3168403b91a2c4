package io.zero4j.config;

import static io.zero4j.config.Key.applied;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The keys that give a job a LoRA adapter, under PEFT's names. */
public final class LoraKeys {
  private static final String SECTION = "model.lora";
  private static final String LORA = SECTION + ".";
  private static final String ADAPTER = "model.adapter";
  private static final String QUANTIZE = "model.quantize";

  /** Where a job's adapter comes from. */
  public sealed interface Choice {}

  /** {@code model.adapter}: a PEFT folder. */
  public record Saved(Path folder) implements Choice {}

  /**
   * {@code model.lora}: a new adapter.
   *
   * @param targets a string or a list of them, which mean different things
   */
  public record Fresh(
      int rank,
      double alpha,
      double dropout,
      boolean rankStabilized,
      JsonNode targets,
      List<String> modulesToSave)
      implements Choice {}

  private LoraKeys() {}

  static List<Key> keys() {
    return Stream.of(
            applied(
                    LORA + "r",
                    ValueType.whole(1, 1 << 16),
                    "The rank of a new adapter. Any key of model.lora makes one, and freezes the base")
                .orElse("8"),
            applied(
                    LORA + "lora_alpha",
                    ValueType.POSITIVE,
                    "Its output is scaled by lora_alpha / r")
                .orElse("8"),
            applied(LORA + "use_rslora", ValueType.FLAG, "Scale by lora_alpha / sqrt(r) instead")
                .orElse("false"),
            applied(
                    LORA + "lora_dropout",
                    ValueType.number("a number from 0 to 0.99", x -> x >= 0 && x <= 0.99),
                    "The dropout of its input")
                .orElse("0"),
            applied(
                    LORA + "target_modules",
                    ValueType.TEXTS,
                    "The layers that it adapts: a list such as [\"q_proj\", \"v_proj\"], or a regular expression for a whole name")
                .orElse("all-linear"),
            applied(
                LORA + "modules_to_save",
                ValueType.NAMES,
                "The modules that are trained whole and saved with it, such as [\"embed_tokens\", \"lm_head\"]"),
            applied(ADAPTER, ValueType.PATH, "A PEFT folder to go on training, or to evaluate"),
            applied(
                    QUANTIZE,
                    ValueType.oneOf("none", "nf4"),
                    "QLoRA: nf4 keeps the weights of the frozen linear layers in 4 bits. Needs an adapter")
                .orElse("none"))
        .map(key -> key.only(KeyCondition.TRAINER))
        .toList();
  }

  static Optional<Choice> read(Values values) {
    if (values.has(ADAPTER)) {
      return Optional.of(new Saved(HubCache.find(values, ADAPTER, HubCache.Repository.MODEL)));
    }
    return asked(values).isEmpty()
        ? Optional.empty()
        : Optional.of(
            new Fresh(
                values.count(LORA + "r"),
                values.number(LORA + "lora_alpha"),
                values.number(LORA + "lora_dropout"),
                values.flag(LORA + "use_rslora"),
                values.get(LORA + "target_modules"),
                values.get(LORA + "modules_to_save").valueStream().map(JsonNode::asText).toList()));
  }

  static boolean quantizesBase(Values values) {
    return values.get(QUANTIZE).asText().equalsIgnoreCase("nf4");
  }

  private static List<Setting> asked(Values values) {
    return values.under(LORA).stream().filter(setting -> !setting.isNull()).toList();
  }

  /** A saved adapter replaces the new one of an earlier file, so that one job file serves both. */
  static void check(Values values) {
    if (values.has(ADAPTER)) {
      String why = ADAPTER + " names an adapter that has its own settings";
      for (Setting setting : asked(values)) {
        if (setting.layer() < values.layer(ADAPTER)) {
          values.ignore(setting.name(), why);
        } else {
          values.refuse(setting.name(), why + "; keep one of the two");
        }
      }
    }
    if (read(values).isPresent()) {
      values.ignore("train.export_shard_bytes", "an adapter is saved in one file");
    } else if (values.under(SECTION).stream().anyMatch(Setting::isEmptySection)) {
      values.refuse(
          SECTION, "it is empty; give a rank, as in r: 8, or remove it to train all weights");
    } else if (quantizesBase(values)) {
      values.refuse(
          QUANTIZE,
          "weights in 4 bits cannot be trained; add an adapter, as with model.lora.r: 8, or remove it");
    }
  }
}
