package io.zero4j.config;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** The table of all keys. It drives the checking of configs, their report and their reference. */
final class Keys {
  /** A titled part of the table. */
  record Chapter(String title, List<Key> keys) {}

  static final List<Chapter> CHAPTERS =
      List.of(
          new Chapter("Model and steps", JobKeys.job()),
          new Chapter("LoRA", LoraKeys.keys()),
          new Chapter("Data, evaluation and export", DataKeys.keys()),
          new Chapter("Batch and clipping", TrainingKeys.batch()),
          new Chapter("Optimizer", TrainingKeys.optimizer()),
          new Chapter("Scheduler", TrainingKeys.scheduler()),
          new Chapter("Cyclic schedulers", CyclicSchedules.keys()),
          new Chapter("Precision", TrainingKeys.precision()),
          new Chapter("FP8", Fp8Keys.keys()),
          new Chapter("Sharding", ZeroKeys.sharding()),
          new Chapter("Tensor, sequence and expert parallelism", MeshKeys.keys()),
          new Chapter("Runtime", JobKeys.runtime()),
          new Chapter("Logging", OtherKeys.logging()),
          new Chapter("Offload", OffloadKeys.keys()),
          new Chapter("ZeRO++ and MiCS", ZeroPlus.keys()),
          new Chapter("Gradient compression", CompressionKeys.keys()),
          new Chapter("Recomputation and long sequences", Recomputation.keys()),
          new Chapter("Other ZeRO keys", ZeroKeys.hints()),
          new Chapter("Other DeepSpeed keys", OtherKeys.rest()));

  /** The sections in which an unknown key is an error: ours, and those that DeepSpeed checks. */
  static final List<String> STRICT_SECTIONS =
      List.of(
          "model",
          "data",
          "train",
          "runtime",
          "optimizer",
          "scheduler",
          "zero_optimization",
          CompressionKeys.SECTION,
          "fp16",
          "bf16",
          "bfloat16",
          "fp8",
          "comms_logger",
          "tensorboard",
          "csv_monitor");

  private static final Map<String, Key> BY_SPELLING = new LinkedHashMap<>();
  private static final List<Key> PATTERNS = new ArrayList<>();
  private static final Set<String> SECTIONS = new LinkedHashSet<>();

  static {
    CHAPTERS.forEach(chapter -> chapter.keys().forEach(Keys::index));
  }

  private Keys() {}

  /** The key that {@code written} is, or is an old spelling of, or is covered by. */
  static Optional<Key> find(String written) {
    return Optional.ofNullable(BY_SPELLING.get(written))
        .or(() -> PATTERNS.stream().filter(key -> key.covers(written)).findFirst());
  }

  static Key get(String name) {
    return find(name).orElseThrow(() -> new IllegalArgumentException("no key " + name));
  }

  static boolean isSection(String written) {
    return SECTIONS.contains(written);
  }

  /** The names of all keys, old ones too, and of all sections. */
  static Set<String> spellings() {
    Set<String> all = new LinkedHashSet<>(BY_SPELLING.keySet());
    all.addAll(SECTIONS);
    return all;
  }

  private static void index(Key key) {
    if (key.isPattern()) {
      PATTERNS.add(key);
      return;
    }
    List<String> spellings = new ArrayList<>(key.oldNames().keySet());
    spellings.addFirst(key.name());
    for (String spelling : spellings) {
      BY_SPELLING.put(spelling, key);
      for (int dot = spelling.indexOf('.'); dot > 0; dot = spelling.indexOf('.', dot + 1)) {
        SECTIONS.add(spelling.substring(0, dot));
      }
    }
  }
}
