package io.zero4j.config;

import static io.zero4j.config.Key.applied;
import static io.zero4j.config.Key.ignored;
import static io.zero4j.config.Key.unsupported;
import static io.zero4j.config.ValueType.ANY;
import static io.zero4j.config.ValueType.FLAG;
import static io.zero4j.config.ValueType.SIZE;
import static io.zero4j.config.ValueType.whole;

import com.fasterxml.jackson.databind.node.LongNode;
import java.util.List;

/** The keys of {@code zero_optimization}. Every size in it counts elements. */
final class ZeroKeys {
  static final String ZERO = "zero_optimization.";

  private static final String FLAT =
      "weights and gradients always move as flat buckets, by all-gather and reduce-scatter";
  private static final String UNITS = "the model declares the units that are gathered together";

  private static final String INTERNAL = "it concerns DeepSpeed's internals";

  private ZeroKeys() {}

  static List<Key> sharding() {
    return List.of(
        applied(
                ZERO + "stage",
                whole(0, 3),
                "0 shards nothing, 1 optimizer state, 2 also gradients, 3 also weights")
            .orElse("0")
            .formerly(
                "zero_optimization",
                value -> value.isBoolean() ? LongNode.valueOf(value.asBoolean() ? 1 : 0) : value),
        applied(
            ZERO + "overlap_comm",
            FLAG,
            "Overlap reductions with backward and, at stages 1 and 2, all-gathers with forward; on a single rank, run updates and weight gradients beside other ops. By default only at stage 3, with offloading, with gradient compression, or for a lowered ND4J model on a single GPU"),
        applied(
                ZERO + "reduce_bucket_size",
                SIZE,
                "Small units are merged into buckets of at most this many elements; 0 merges none")
            .orElse("5e8"),
        applied(ZERO + "allgather_bucket_size", SIZE, "A second limit on the same buckets")
            .orElse("5e8")
            .only(KeyCondition.STAGE_1_OR_2)
            .formerly("allgather_size"),
        stage3(
            applied(
                    ZERO + "stage3_prefetch_bucket_size",
                    SIZE,
                    "Elements gathered ahead; any positive size is at least one bucket")
                .orElse("5e7")
                .only(KeyCondition.STAGE_3)),
        stage3(
            applied(
                    ZERO + "stage3_max_live_parameters",
                    SIZE,
                    "The most elements held gathered by prefetch and reuse; raised to what a layer needs")
                .orElse("1e9")
                .only(KeyCondition.STAGE_3)),
        stage3(
            applied(
                    ZERO + "stage3_max_reuse_distance",
                    SIZE,
                    "A bucket stays gathered if fewer elements are used between its forward and backward. By default 0 with offload_param")
                .orElse("1e9")
                .only(KeyCondition.STAGE_3)),
        stage3(
            applied(
                    ZERO + "stage3_param_persistence_threshold",
                    SIZE,
                    "A whole unit stays gathered if none of its tensors has more elements")
                .orElse("1e5")
                .only(KeyCondition.STAGE_3)),
        stage3(
            applied(
                    ZERO + "stage3_model_persistence_threshold",
                    SIZE,
                    "The most elements that such units may add up to")
                .orElse(Long.toString(Long.MAX_VALUE))
                .only(KeyCondition.STAGE_3)));
  }

  static List<Key> hints() {
    return List.of(
        stage3(
                ignored(
                    ZERO + "stage3_gather_16bit_weights_on_model_save",
                    FLAG,
                    "train.export decides whether whole weights are written"))
            .formerly(ZERO + "stage3_gather_fp16_weights_on_model_save")
            .formerly(ZERO + "gather_fp16_weights_on_model_save"),
        stage3(ignored(ZERO + "stage3_module_granularity_threshold", SIZE, UNITS)),
        ignored(ZERO + "leaf_module.*", ANY, UNITS),
        stage3(ignored(ZERO + "stage3_use_all_reduce_for_fetch_params", FLAG, FLAT)),
        stage3(ignored(ZERO + "stage3_allgather_sequential", FLAG, FLAT)),
        ignored(ZERO + "contiguous_gradients", FLAG, FLAT),
        ignored(ZERO + "reduce_scatter", FLAG, FLAT),
        ignored(ZERO + "allgather_partitions", FLAG, FLAT),
        ignored(ZERO + "use_multi_rank_bucket_allreduce", FLAG, FLAT),
        ignored(
            ZERO + "round_robin_gradients", FLAG, "every bucket is split evenly among the ranks"),
        ignored(
            ZERO + "ignore_unused_parameters",
            FLAG,
            "a gradient that was not written counts as zero"),
        ignored(ZERO + "load_from_fp32_weights", FLAG, INTERNAL),
        ignored(ZERO + "elastic_checkpoint", FLAG, INTERNAL),
        ignored(ZERO + "pipeline_loading_checkpoint", FLAG, INTERNAL),
        ignored(ZERO + "log_trace_cache_warnings", FLAG, INTERNAL),
        ignored(ZERO + "enable_sanity_checks", FLAG, INTERNAL),
        ignored(ZERO + "save_muon_momentum_buffer_in_memory", FLAG, INTERNAL),
        ignored(ZERO + "memory_efficient_linear", FLAG, INTERNAL),
        ignored(ZERO + "override_module_apply", FLAG, INTERNAL),
        unsupported(ZERO + "legacy_stage1", FLAG, "DeepSpeed's first implementation of stage 1"),
        unsupported(ZERO + "zenflow.*", ANY, "ZenFlow"));
  }

  /** Also without its prefix, as DeepSpeed takes it. */
  private static Key stage3(Key key) {
    return key.formerly(key.name().replace("stage3_", ""));
  }
}
