package io.zero4j.engine.config;

import java.util.ArrayList;
import java.util.List;

/**
 * Decides whether blocks are recomputed. In DeepSpeed, {@code activation_checkpointing} tunes what
 * the model's code switches on. Here the model is ours, so a section that asks for anything counts
 * as that switch.
 */
final class Recomputation {
  static final String KEY = "model.recompute";
  private static final String SECTION = "activation_checkpointing.";
  private static final List<String> SWITCHES =
      List.of(
          "enabled",
          "partition_activations",
          "cpu_checkpointing",
          "contiguous_memory_optimization");

  private Recomputation() {}

  static List<Key> keys() {
    Need undecided = new Need("without " + KEY, values -> !values.has(KEY));
    List<Key> keys = new ArrayList<>();
    for (String name : SWITCHES) {
      keys.add(
          Key.applied(SECTION + name, Kind.FLAG, "True switches on " + KEY)
              .orElse("false")
              .only(Need.GRAPH)
              .only(undecided));
    }
    keys.add(
        Key.ignored(
            SECTION + "*",
            Kind.ANY,
            "recomputation keeps each block's input, and has nothing to tune"));
    return keys;
  }

  static void settle(Values values) {
    if (SWITCHES.stream().anyMatch(name -> values.flag(SECTION + name))) {
      values.fill(KEY, true);
      values.note(
          "Recomputation: activation_checkpointing switches it on, with each block's input kept whole on the device; model.recompute false switches it off");
    }
  }
}
