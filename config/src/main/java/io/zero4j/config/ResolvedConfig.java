package io.zero4j.config;

import static io.zero4j.config.ZeroKeys.ZERO;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.graph.compile.Fp8Mode;
import io.zero4j.graph.rewrite.ActivationPolicy;
import io.zero4j.offload.OffloadSettings;
import io.zero4j.prefetch.PrefetchSettings;
import io.zero4j.prefetch.PrefetchSettings.CommsLog;
import io.zero4j.prefetch.PrefetchSettings.Graphs;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.cluster.ProcessGroup;
import io.zero4j.runtime.comm.NcclFeature;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.sharding.mesh.Mesh;
import io.zero4j.sharding.optim.Optimizer;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.settings.ShardingSettings;
import io.zero4j.zeroplus.ZeroPlusSettings;
import java.time.Duration;
import java.util.Collections;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;
import java.util.TreeMap;

/** A config with every {@code "auto"} and default settled for one {@link Context}. */
public final class ResolvedConfig {
  private static final String CLIPPING = "gradient_clipping";
  private static final String REDUCE_BUCKET = ZERO + "reduce_bucket_size";
  private static final String PREFETCH = ZERO + "stage3_prefetch_bucket_size";
  private static final String PERSISTENCE = ZERO + "stage3_param_persistence_threshold";

  private final Values values;
  private final Mesh mesh;
  private final Optional<BatchSizes> batch;
  private final Precision precision;
  private final Optional<Optimizer> optimizer;
  private final OffloadSettings offload;
  private final PrefetchSettings prefetch;
  private final ZeroPlusSettings zeroPlus;
  private final Fp8Mode fp8;
  private final Map<String, String> ncclEnvironment;
  private final Map<NcclFeature, Boolean> ncclFeatures;
  private final Report report;

  private ResolvedConfig(MergedConfig merged, Context context) {
    values = new Values(merged, context);
    Job.check(values);
    mesh = MeshKeys.resolve(values);
    batch = BatchSizeResolver.resolve(values, mesh.data());
    precision = Precisions.resolve(values, values.count(BatchSizeResolver.ACCUMULATION));
    optimizer = Optimizers.resolve(values);
    settleClipping(values);
    settleBuckets(values);
    settlePlacement(values);
    offload = OffloadKeys.resolve(values, timeout(values));
    zeroPlus = ZeroPlus.resolve(values);
    fp8 = Fp8Keys.resolve(values, offload, zeroPlus);
    prefetch = prefetch(values, offload.isOn() || zeroPlus.compression().isPresent());
    ncclEnvironment = Nccl.environment(values, prefetch.smBudget());
    ncclFeatures = Nccl.features(values);
    report = values.report();
  }

  /**
   * Resolves a config.
   *
   * @throws BadInputException with every refused key
   */
  static ResolvedConfig of(MergedConfig merged, Context context) {
    ResolvedConfig resolved = new ResolvedConfig(merged, context);
    resolved.report.requireAccepted();
    return resolved;
  }

  /** The report alone, which may hold refusals. */
  static Report review(MergedConfig merged, Context context) {
    return new ResolvedConfig(merged, context).report;
  }

  /**
   * The settings with the config's optimizer.
   *
   * @throws BadInputException if it names none
   */
  public ShardingSettings sharding() {
    return sharding(
        optimizer.orElseThrow(
            () ->
                new BadInputException(
                    "the config names no optimizer; set optimizer.type, for example to AdamW")));
  }

  /** The settings with the caller's own optimizer. */
  public ShardingSettings sharding(Optimizer own) {
    long mergeLimit = values.whole(REDUCE_BUCKET);
    if (KeyCondition.STAGE_1_OR_2.isMet().test(values)) {
      mergeLimit = Math.min(mergeLimit, values.whole(ZERO + "allgather_bucket_size"));
    }
    BucketPolicy buckets =
        new BucketPolicy(
            mergeLimit,
            values.whole(PERSISTENCE),
            values.whole(ZERO + "stage3_model_persistence_threshold"),
            values.whole(ZERO + "stage3_max_reuse_distance"),
            values.whole(ZERO + "stage3_max_live_parameters"));
    return new ShardingSettings(
        values.stage(),
        optimizer.equals(Optional.of(own)) ? precision : Precisions.forOwnOptimizer(precision),
        values.count(BatchSizeResolver.ACCUMULATION),
        values.number(CLIPPING),
        own,
        buckets);
  }

  /** Present for every {@link Context.Use#JOB}. */
  public Optional<Optimizer> optimizer() {
    return optimizer;
  }

  /** Present for every {@link Context.Use#JOB}. */
  public Optional<BatchSizes> batch() {
    return batch;
  }

  public Mesh mesh() {
    return mesh;
  }

  public OffloadSettings offload() {
    return offload;
  }

  public PrefetchSettings prefetch() {
    return prefetch;
  }

  public ZeroPlusSettings zeroPlus() {
    return zeroPlus;
  }

  public Fp8Mode fp8() {
    return fp8;
  }

  public ActivationPolicy activations() {
    return Recomputation.policy(values);
  }

  /** How a model's graph is compiled. It needs the batch sizes. */
  public CompiledModel.Options graphOptions() {
    Context context = values.context();
    return new CompiledModel.Options(
        precision.compute(),
        batch.orElseThrow().micro(),
        activations(),
        fp8,
        !context.gpu() || context.bf16());
  }

  /** The node size, which divides the ranks; empty for the real one. */
  public OptionalInt ranksPerNode() {
    return values.countIfAny("runtime.ranks_per_node").stream()
        .map(size -> Math.min(size, values.context().ranks()))
        .findAny();
  }

  /** The longest wait for a peer. */
  public Duration timeout() {
    return timeout(values);
  }

  private static Duration timeout(Values values) {
    return Duration.ofMillis(Math.round(1000 * values.number("runtime.timeout_seconds")));
  }

  public boolean allowTf32() {
    return values.flag("runtime.allow_tf32");
  }

  /** The {@code NCCL_} variables that the config asks for. */
  public Map<String, String> ncclEnvironment() {
    return ncclEnvironment;
  }

  /** What a process's GPU is opened with. */
  public ProcessGroup.GpuSettings gpuSettings() {
    return new ProcessGroup.GpuSettings(allowTf32(), ncclEnvironment, ncclFeatures);
  }

  public OptionalInt stepsPerPrint() {
    return values.countIfAny("steps_per_print");
  }

  public Report report() {
    return report;
  }

  private static void settleClipping(Values values) {
    boolean off = values.context().isLibrary() && !values.isAuto(CLIPPING);
    values.fill(CLIPPING, off ? 0.0 : 1.0);
    if (!values.has(CLIPPING) && !values.isRefused(CLIPPING)) {
      values.note(
          off
              ? "Clipping: gradient_clipping is not set, which in the Java API means off"
              : "Clipping: gradient_clipping is not set, which means 1.0, as in DeepSpeed 0.19.3 and later; 0 switches it off");
    }
  }

  /** Sizes the buckets that are on "auto" as Transformers does. */
  private static void settleBuckets(Values values) {
    long hidden = Math.min(values.context().hiddenSize().orElse(0), Integer.MAX_VALUE);
    long square = hidden * hidden;
    Map<String, Long> sizes =
        new TreeMap<>(
            Map.of(
                REDUCE_BUCKET,
                square,
                PREFETCH,
                (long) (0.9 * (double) square),
                PERSISTENCE,
                10 * hidden));
    sizes.keySet().removeIf(name -> !values.isAuto(name));
    if (hidden > 0) {
      sizes.forEach((name, size) -> values.fill(name, size.longValue()));
    } else if (!sizes.isEmpty()) {
      values.note(
          "Buckets: without the model's hidden size, \"auto\" means the default for "
              + String.join(", ", sizes.keySet()));
    }
  }

  private static void settlePlacement(Values values) {
    int ranks = values.context().ranks();
    if (values.countIfAny("runtime.ranks").orElse(ranks) != ranks) {
      values.ignore("runtime.ranks", "the command line or the launcher asks for " + ranks);
    }
    if (values.word("runtime.device").equals(values.context().gpu() ? "cpu" : "cuda")) {
      values.ignore("runtime.device", "the command line asks for the other device");
    }
    int node = values.countIfAny("runtime.ranks_per_node").orElse(ranks);
    if (node > ranks) {
      values.note("Nodes: runtime.ranks_per_node shrinks from " + node + " to the world, " + ranks);
    } else if (ranks % node != 0) {
      values.refuse(
          "runtime.ranks_per_node",
          node + " does not divide " + ranks + " ranks; choose a size that does");
    }
  }

  private static PrefetchSettings prefetch(Values values, boolean needsOverlap) {
    values.fill(ZERO + "overlap_comm", values.stage() == 3 || needsOverlap);
    Graphs graphs =
        !values.has("runtime.graphs")
            ? Graphs.AUTO
            : values.flag("runtime.graphs") ? Graphs.ON : Graphs.OFF;
    return new PrefetchSettings(
        values.flag(ZERO + "overlap_comm"),
        values.whole(PREFETCH),
        graphs,
        Nccl.budget(values),
        values.flag("runtime.trace"),
        values.flag("wall_clock_breakdown"),
        commsLog(values));
  }

  private static CommsLog commsLog(Values values) {
    if (!values.flag("comms_logger.enabled")) {
      return CommsLog.OFF;
    }
    Set<Transfer.Kind> kinds = EnumSet.allOf(Transfer.Kind.class);
    if (!values.flag("comms_logger.prof_all")) {
      // DeepSpeed's names go on, as in all_gather_into_tensor.
      List<String> names =
          values.get("comms_logger.prof_ops").valueStream().map(JsonNode::asText).toList();
      kinds.removeIf(kind -> names.stream().noneMatch(name -> name.startsWith(kind.toString())));
      if (kinds.isEmpty()) {
        values.ignore(
            "comms_logger.prof_ops",
            "it names none of " + List.of(Transfer.Kind.values()) + ", so nothing is logged");
      }
    }
    return new CommsLog(values.flag("comms_logger.verbose"), Collections.unmodifiableSet(kinds));
  }
}
