package io.zero4j.config;

import static io.zero4j.config.Key.applied;
import static io.zero4j.config.ValueType.COUNT;
import static io.zero4j.config.ValueType.FLAG;
import static io.zero4j.config.ValueType.FRACTION;
import static io.zero4j.config.ValueType.whole;
import static io.zero4j.config.ZeroKeys.ZERO;

import io.zero4j.zeroplus.ZeroPlusSettings;
import io.zero4j.zeroplus.quantize.BlockQuantizer;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The keys of ZeRO++ and MiCS, and how they resolve. */
final class ZeroPlus {
  static final String GRADIENTS = ZERO + "zero_quantized_gradients";
  static final String SHARD_GROUP = ZERO + "mics_shard_size";

  private static final String WEIGHTS = ZERO + "zero_quantized_weights";
  private static final String FROZEN = ZERO + "zero_quantized_nontrainable_weights";
  static final String SECONDARY = ZERO + "zero_hpz_partition_size";
  private static final String BITS = ZERO + "zeropp_gradient_bits";
  private static final String BITS_IN_NODE = ZERO + "zeropp_gradient_bits_in_node";
  private static final String EXACT_FROM = ZERO + "zeropp_exact_gradients_from_step";
  private static final String BLOCK = ZERO + "zeropp_block_size";
  private static final String BETA = ZERO + "zeropp_loco_param.err_beta";
  private static final String RESET = ZERO + "zeropp_loco_param.reset_T";
  private static final String HIERARCHICAL = ZERO + "mics_hierarchical_params_gather";

  private ZeroPlus() {}

  static List<Key> keys() {
    KeyCondition reducing = KeyCondition.on(GRADIENTS);
    KeyCondition quantizing =
        new KeyCondition(
            "where something is quantized",
            values -> values.flag(WEIGHTS) || values.flag(FROZEN) || values.flag(GRADIENTS));
    ValueType bits = among(List.of(4, 8));
    return List.of(
        applied(WEIGHTS, FLAG, "qwZ: gather weights as int8. Needs stage 3").orElse("false"),
        applied(FROZEN, FLAG, "Keep the shards of frozen weights as int8. Needs stage 3")
            .orElse("false"),
        applied(
                SECONDARY,
                COUNT,
                "hpZ: groups of this many ranks, normally a node's, keep a second copy of the weights for backward; 1 is off. Needs stage 3")
            .orElse("1"),
        applied(
                GRADIENTS,
                FLAG,
                "qgZ: reduce quantized gradients, within nodes and then across them. Needs stage 2 or 3")
            .orElse("false"),
        applied(BITS, bits, "The size of a gradient across nodes, or in the only hop")
            .orElse("4")
            .only(reducing),
        applied(BITS_IN_NODE, bits, "The size of a gradient in the first of two hops")
            .orElse("8")
            .only(reducing),
        applied(
                EXACT_FROM,
                whole(1, Long.MAX_VALUE),
                "The first step, counted from 1, whose gradients are reduced exactly")
            .only(reducing),
        applied(
                BETA,
                FRACTION,
                "LoCo: how much of the quantization error is kept at each reduction. Either of the two keys switches error feedback on")
            .orElse("0.8")
            .only(reducing),
        applied(RESET, COUNT, "LoCo: the steps after which the error is dropped")
            .orElse("1024")
            .only(reducing),
        applied(BLOCK, among(BlockQuantizer.BLOCK_SIZES), "The quantized values that share a scale")
            .orElse("256")
            .only(quantizing),
        applied(
                SHARD_GROUP,
                whole(-1, Integer.MAX_VALUE),
                "Hybrid sharding: shard within groups of this many ranks, and replicate across them; -1 or 0 is off. Needs stage 1, 2 or 3")
            .orElse("-1"),
        applied(
                HIERARCHICAL,
                FLAG,
                "Gather across the nodes first, and then within each. Needs stage 1, 2 or 3")
            .orElse("false"));
  }

  private static ValueType among(List<Integer> choices) {
    return new ValueType(
        choices.stream().map(String::valueOf).collect(Collectors.joining(", ", "one of ", "")),
        value ->
            value.isIntegralNumber()
                && choices.stream().anyMatch(choice -> choice == value.asLong()));
  }

  /** A key that is refused or ignored here reads as its default from then on, which is off. */
  static ZeroPlusSettings resolve(Values values) {
    requireStage(values, WEIGHTS, values.flag(WEIGHTS), 3);
    requireStage(values, FROZEN, values.flag(FROZEN), 3);
    requireStage(values, SECONDARY, values.count(SECONDARY) > 1, 3);
    requireStage(values, GRADIENTS, values.flag(GRADIENTS), 2);
    requireStage(values, SHARD_GROUP, values.count(SHARD_GROUP) > 0, 1);
    requireStage(values, HIERARCHICAL, values.flag(HIERARCHICAL), 1);
    CompressionKeys.requireReplication(values);
    int ranks = values.context().ranks();
    fitGroup(values, SHARD_GROUP, 1, ranks, "the world");
    int shardGroup = values.count(SHARD_GROUP) > 0 ? values.count(SHARD_GROUP) : ranks;
    fitGroup(
        values, SECONDARY, 2, shardGroup, shardGroup == ranks ? "the world" : "the shard group");
    int tensor = Math.clamp(values.count(MeshKeys.TENSOR), 1, ranks);
    String holder = tensor == 1 ? "one rank" : "one tensor group";
    for (String mode : List.of(WEIGHTS, FROZEN, GRADIENTS, HIERARCHICAL)) {
      if (shardGroup == tensor && values.flag(mode)) {
        values.ignore(mode, holder + " holds a whole copy, so no shard is sent or kept apart");
      }
    }
    return new ZeroPlusSettings(
        shardGroup,
        values.count(BLOCK),
        new ZeroPlusSettings.Weights(
            values.flag(WEIGHTS),
            values.flag(FROZEN),
            values.count(SECONDARY),
            values.flag(HIERARCHICAL)),
        values.flag(GRADIENTS) ? Optional.of(gradients(values)) : Optional.empty(),
        CompressionKeys.resolve(values, ranks / (values.stage() == 0 ? tensor : shardGroup)));
  }

  private static ZeroPlusSettings.Gradients gradients(Values values) {
    boolean loco = Stream.of(BETA, RESET).anyMatch(key -> values.has(key) || values.isAuto(key));
    return new ZeroPlusSettings.Gradients(
        values.count(BITS),
        values.count(BITS_IN_NODE),
        values.has(EXACT_FROM) ? OptionalLong.of(values.whole(EXACT_FROM)) : OptionalLong.empty(),
        loco
            ? Optional.of(
                new ZeroPlusSettings.Loco((float) values.number(BETA), values.count(RESET)))
            : Optional.empty());
  }

  private static void requireStage(Values values, String key, boolean isOn, int least) {
    // A part of a job may leave the stage to another file.
    String stage = ZERO + "stage";
    boolean isOpen =
        values.isRefused(stage)
            || (values.context().use() == Context.Use.PART_OF_JOB && !values.has(stage));
    if (isOn && values.stage() < least) {
      String needed = "it needs stage " + least + (least < 3 ? " or higher" : "");
      if (isOpen) {
        values.ignore(key, needed);
      } else {
        values.refuse(
            key,
            needed
                + ", but the stage is "
                + values.stage()
                + "; raise "
                + stage
                + ", or switch it off");
      }
    }
  }

  /** Checks a group size, which switches its feature on from {@code least}. */
  private static void fitGroup(Values values, String key, int least, int ranks, String whole) {
    int size = values.count(key);
    if (size < least) {
      return;
    }
    if (size > ranks) {
      values.ignore(
          key,
          "a group of "
              + size
              + " shrinks to "
              + whole
              + ", which has "
              + ranks
              + " rank(s), and that is plain sharding");
    } else if (ranks % size != 0) {
      values.refuse(
          key,
          size
              + " does not divide the "
              + ranks
              + " ranks of "
              + whole
              + "; choose a size that does");
    } else if (size == ranks && key.equals(SECONDARY)) {
      values.ignore(
          key,
          "a group of " + size + " is all of " + whole + ", whose primary shards serve as well");
    }
  }
}
