package io.zero4j.config;

import io.zero4j.graph.rewrite.ActivationPolicy;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;

/**
 * Decides which activations are kept, and where. In DeepSpeed, {@code activation_checkpointing}
 * tunes what the model's code switches on. Here the model is ours, so a section that asks for
 * anything counts as that switch.
 */
final class Recomputation {
  static final String KEY = "model.recompute";
  private static final String SECTION = "activation_checkpointing.";
  private static final String BLOCKS = "model.recompute_blocks";
  private static final String MLPS = "model.recompute_mlps";
  private static final String BUDGET = "model.recompute_budget";
  static final String TILES = "model.mlp_tile_tokens";
  private static final String ON_HOST = SECTION + "cpu_checkpointing";
  private static final List<String> SWITCHES =
      List.of("enabled", "partition_activations", "contiguous_memory_optimization");

  private Recomputation() {}

  static List<Key> keys() {
    KeyCondition undecided =
        new KeyCondition(
            "without " + KEY + " and " + BLOCKS, values -> !values.has(KEY) && !values.has(BLOCKS));
    KeyCondition partly =
        new KeyCondition(
            "where " + KEY + " is false, and activation_checkpointing does not switch it on",
            values -> !values.flag(KEY) && !isAuto(values));
    ValueType flagOrAuto =
        new ValueType(
            "true, false or \"auto\"",
            value -> value.isBoolean() || value.asText().equals("auto"),
            ValueType.FLAG.schema());
    ValueType bytes =
        new ValueType(
            "a whole number of bytes, such as 70e9",
            ValueType.SIZE.accepts(),
            ValueType.SIZE.schema());
    ValueType count = ValueType.whole(0, Integer.MAX_VALUE);
    List<Key> keys =
        new ArrayList<>(
            List.of(
                Key.applied(
                        KEY,
                        flagOrAuto,
                        "Recompute each block's activations in backward; \"auto\" recomputes the least that fits")
                    .orElse("false"),
                Key.applied(
                        BUDGET,
                        bytes,
                        "The bytes that a rank may take; by default 95% of those that are free")
                    .only(new KeyCondition("with " + KEY + " \"auto\"", Recomputation::isAuto)),
                Key.applied(BLOCKS, count, "Recompute only this many blocks, from the first")
                    .orElse("0")
                    .only(partly),
                Key.applied(MLPS, count, "Recompute the MLPs of this many blocks, from the first")
                    .orElse("0")
                    .only(partly),
                Key.applied(
                    TILES,
                    ValueType.COUNT,
                    "Run and recompute every MLP in tiles of at most this many tokens of a sequence"),
                Key.applied(
                        ON_HOST,
                        ValueType.FLAG,
                        "Keep the inputs of recomputed blocks in the host's memory. Without "
                            + KEY
                            + ", true switches that on")
                    .orElse("false")
                    .only(KeyCondition.GRAPH)
                    .only(
                        new KeyCondition(
                            "where blocks are recomputed",
                            values ->
                                undecided.isMet().test(values)
                                    || !partly.isMet().test(values)
                                    || values.count(BLOCKS) > 0))));
    for (String name : SWITCHES) {
      keys.add(
          Key.applied(SECTION + name, ValueType.FLAG, "True switches on " + KEY)
              .orElse("false")
              .only(KeyCondition.GRAPH)
              .only(undecided));
    }
    keys.add(
        Key.ignored(SECTION + "*", ValueType.ANY, "the model.recompute keys tune recomputation"));
    return keys;
  }

  static boolean isAuto(Values values) {
    return values.word(KEY).equals("auto");
  }

  static OptionalLong budget(Values values) {
    return values.has(BUDGET) ? OptionalLong.of(values.whole(BUDGET)) : OptionalLong.empty();
  }

  /** Until "auto" is settled, it recomputes all blocks. */
  static ActivationPolicy policy(Values values) {
    boolean all = values.flag(KEY) || isAuto(values) || isSwitchedOn(values);
    return new ActivationPolicy(
        all ? Integer.MAX_VALUE : values.count(BLOCKS),
        values.count(MLPS),
        values.count(TILES),
        values.flag(ON_HOST));
  }

  private static boolean isSwitchedOn(Values values) {
    return !values.has(KEY)
        && !values.has(BLOCKS)
        && (values.flag(ON_HOST)
            || SWITCHES.stream().anyMatch(name -> values.flag(SECTION + name)));
  }

  static void settle(Values values) {
    if (isSwitchedOn(values)) {
      values.fill(KEY, true);
      values.note(
          "Recomputation: activation_checkpointing switches it on, with each block's input kept whole on the %s; model.recompute false switches it off"
              .formatted(values.flag(ON_HOST) ? "host" : "device"));
    }
  }
}
