package io.zero4j.config;

import io.zero4j.runtime.text.Spelling;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** Decides about a key that is not in the table, and finds the one that was meant. */
final class UnknownKeys {
  private static final Set<String> KNOWN = Keys.spellings();

  /** The keys of DeepSpeed's that a config would miss. */
  private static final List<String> OBEYED =
      KNOWN.stream()
          .filter(name -> !isInOwnSection(name))
          .filter(
              name ->
                  Keys.find(name).filter(key -> key.support() instanceof Key.Applied).isPresent())
          .toList();

  /** Keys whose default, in place of a value that was given, trains another model. */
  private static final List<String> HYPERPARAMETERS =
      List.of(
          Optimizers.LEARNING_RATE,
          "optimizer.params.weight_decay",
          "scheduler.params.warmup_num_steps",
          "gradient_clipping",
          "model.lora.r");

  private UnknownKeys() {}

  /** Whether a key lies in a section that DeepSpeed does not have. */
  static boolean isInOwnSection(String name) {
    return Stream.of("model", "data", "train", "runtime").anyMatch(name.split("\\.", 2)[0]::equals);
  }

  /** Whether the name marks it as a comment, or as some tool's. */
  static boolean isFree(String name) {
    return Arrays.stream(name.split("\\.", -1)).anyMatch(part -> part.matches("(?s)(_|\\$|x-).*"));
  }

  /** Why it is refused; empty if it is free, or may be that of a program around DeepSpeed. */
  static Optional<String> fault(Setting setting, ConfigLayer layer) {
    String name = setting.name();
    if (Keys.STRICT_SECTIONS.contains(name.split("\\.", 2)[0])) {
      return Optional.of(
          "unknown key; "
              + advice(name)
                  .orElseGet(() -> "the nearest known one is " + Spelling.closest(name, KNOWN)));
    }
    if (isFree(name)) {
      return Optional.empty();
    }
    String otherwise = "remove it, or start its name with x- to keep it as a note";
    if (layer.isOwn()) {
      return Optional.of("unknown key; " + advice(name).orElse(otherwise));
    }
    if (!layer.hasKnownKey()) {
      return advice(name).map(advice -> "unknown key; " + advice);
    }
    return Spelling.meant(name, OBEYED)
        .filter(meant -> !layer.has(meant))
        .filter(meant -> Keys.get(meant).kind().accepts().test(setting.value()) || setting.isAuto())
        .map(meant -> "unknown key; did you mean " + meant + "? If not, " + otherwise);
  }

  /**
   * Why a key such as {@code learning_rate} is refused even in a plain DeepSpeed file: beside a job
   * no other program reads it, and no file gives our key for it a value.
   */
  static Optional<String> lostHyperparameter(
      Setting setting, MergedConfig merged, Context context) {
    String name = setting.name();
    if (context.use() != Context.Use.JOB
        || !setting.isUnknown()
        || !setting.value().isNumber()
        || name.contains(".")) {
      return Optional.empty();
    }
    List<String> unset =
        HYPERPARAMETERS.stream()
            .filter(
                key -> Stream.ofNullable(merged.settings().get(key)).noneMatch(Setting::hasValue))
            .toList();
    return TrainerNames.advice(name)
        .filter(advice -> unset.stream().anyMatch(advice::contains))
        .map(advice -> "unknown key, so the job would train without this value; " + advice);
  }

  /** What to write instead. */
  static Optional<String> advice(String name) {
    return TrainerNames.advice(name).or(() -> meant(name).map(key -> "did you mean " + key + "?"));
  }

  /** A key or section that is a slip of the pen away, or has the same name in another section. */
  private static Optional<String> meant(String written) {
    String section = written.split("\\.", 2)[0];
    return Spelling.meant(written, KNOWN)
        .or(() -> KNOWN.contains(section) ? Optional.empty() : Spelling.meant(section, KNOWN))
        .or(() -> namesake(written));
  }

  private static Optional<String> namesake(String written) {
    List<String> all = KNOWN.stream().filter(key -> leaf(key).equals(leaf(written))).toList();
    return all.size() == 1 ? Optional.of(all.getFirst()) : Optional.empty();
  }

  static String leaf(String key) {
    return key.substring(key.lastIndexOf('.') + 1);
  }
}
