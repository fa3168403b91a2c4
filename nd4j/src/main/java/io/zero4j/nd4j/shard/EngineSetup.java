package io.zero4j.nd4j.shard;

import io.zero4j.config.Context;
import io.zero4j.config.Report;
import io.zero4j.config.ResolvedConfig;
import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.update.TensorRule;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.optim.HostRule;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Optimizer;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.settings.ShardingSettings;
import java.util.List;

/** Turns a wrapper's blocks and a config into an engine's units and settings. */
final class EngineSetup {
  private static final long MERGE_ELEMENTS = 1_000_000;
  private static final String OVERLAP = "overlap_comm";

  private final ResolvedConfig config;
  private final List<TensorRule> weightRules;
  private final List<TensorRule> statistics;
  private final boolean usesConfigOptimizer;
  private final KernelChoice kernels;
  private final boolean onGpu;

  EngineSetup(List<TensorGroup> blocks, ResolvedConfig config, Rank rank, KernelChoice kernels) {
    this.config = config;
    this.kernels = kernels;
    onGpu = rank.onGpu();
    weightRules = weightRules(blocks);
    statistics =
        blocks.stream()
            .flatMap(block -> block.rules().stream())
            .filter(TensorRule::isStatistic)
            .toList();
    if (weightRules.isEmpty()) {
      throw new BadInputException(
          "the model has no trainable parameter: leave at least one unfrozen");
    }
    boolean named = config.optimizer().isPresent();
    usesConfigOptimizer = named && areBlank(weightRules);
    if (named && !usesConfigOptimizer && rank.index() == 0) {
      UserWarnings.warn(
          "The config's optimizer and scheduler are ignored, because the model has its own updater, "
              + weightRules.getFirst()
              + ". To use them, give the model the updater NoOp, and no regularization or gradient normalization");
    }
  }

  /** A scheduler that the model's own updater overrides need not say how long the run is. */
  static ResolvedConfig resolve(
      List<TensorGroup> blocks, ZeroConfig asked, Rank rank, KernelChoice kernels) {
    boolean loneGpu = kernels != KernelChoice.ND4J && rank.onGpu() && rank.count() == 1;
    ZeroConfig config = loneGpu ? overlapping(asked) : asked;
    ZeroConfig counted =
        areBlank(weightRules(blocks)) ? config : config.withCountedSteps(Integer.MAX_VALUE);
    return kernels == KernelChoice.ND4J ? rank.resolve(counted) : rank.resolveForProgram(counted);
  }

  /** A network's many small updates and weight gradients would leave most of a GPU idle. */
  static ZeroConfig overlapping(ZeroConfig config) {
    Report report = config.withCountedSteps(Integer.MAX_VALUE).review(Context.library(1, true));
    return has(report, OVERLAP, Report.Effect.APPLIED)
        ? config
        : config.toBuilder().overlapCommunication(true).build();
  }

  /** Whether ND4J can work on the engine's own memory, in which a block is then one vector. */
  boolean isViewable(ShardingSettings settings) {
    return !onGpu && settings.precision().compute() == DataType.FP32;
  }

  private static List<TensorRule> weightRules(List<TensorGroup> blocks) {
    return blocks.stream()
        .flatMap(block -> block.rules().stream())
        .filter(rule -> !rule.isStatistic())
        .toList();
  }

  private static boolean areBlank(List<TensorRule> rules) {
    return rules.stream().allMatch(rule -> rule.updateSpec().isBlank());
  }

  boolean usesConfigOptimizer() {
    return usesConfigOptimizer;
  }

  Unit unit(TensorGroup block, boolean packed) {
    return Unit.of(
        block.name(),
        block.tensors().stream().map(tensor -> parameter(block, tensor, packed)).toList());
  }

  private Parameter parameter(TensorGroup block, Tensor tensor, boolean packed) {
    Parameter parameter = tensor.asParameter(packed);
    return tensor
        .rule()
        .map(rule -> parameter.inGroup(group(block, rule).constrainedBy(rule.constraints())))
        .orElseGet(parameter::frozen);
  }

  private ParameterGroup group(TensorGroup block, TensorRule rule) {
    if (usesConfigOptimizer && !rule.isStatistic()) {
      return ParameterGroup.DEFAULT;
    }
    // Without a learning rate or a norm, statistics have nothing that ties them to their layer.
    boolean free = rule.isStatistic() && !rule.scaling().needsNorm();
    return ParameterGroup.of(rule.leaderIn(free ? statistics : block.rules()));
  }

  /** A program over merged batches has one micro-batch. */
  ShardingSettings forMergedBatches(ShardingSettings asked) {
    return kernels == KernelChoice.ND4J
        ? asked
        : new ShardingSettings(
            asked.stage(),
            asked.precision(),
            1,
            asked.clipNorm(),
            asked.optimizer(),
            asked.buckets());
  }

  ShardingSettings settings() {
    int moments = weightRules.stream().mapToInt(TensorRule::moments).max().orElseThrow();
    ShardingSettings asked =
        usesConfigOptimizer
            ? config.sharding()
            : config.sharding(
                new Optimizer(
                    HostRule.perGroup(moments), new OwnLearningRate(weightRules.getFirst()), 0));
    DataType type = asked.precision().compute();
    if (type == DataType.FP16 || (type != DataType.FP32 && kernels == KernelChoice.ND4J)) {
      throw Supported.dataType("the config", type);
    }
    return new ShardingSettings(
        asked.stage(),
        asked.precision(),
        asked.accumulation(),
        clipsAsPlainModel() ? 0 : asked.clipNorm(),
        asked.optimizer(),
        buckets(asked.buckets()));
  }

  /** "auto" takes a value from the training code, which here is the model's own updater. */
  private boolean clipsAsPlainModel() {
    return !usesConfigOptimizer
        && has(config.report(), "gradient_clipping", Report.Effect.RESOLVED);
  }

  /**
   * DeepSpeed's defaults suit billions of weights. In a network that a CPU can train they would
   * keep every layer gathered, and fill the slots with much of the model.
   */
  private BucketPolicy buckets(BucketPolicy asked) {
    return new BucketPolicy(
        isSet("reduce_bucket_size")
            ? asked.mergeLimit()
            : Math.min(asked.mergeLimit(), MERGE_ELEMENTS),
        asked.persistenceThreshold(),
        asked.modelPersistenceThreshold(),
        isSet("max_reuse_distance") ? asked.reuseDistance() : 0,
        asked.maxLive());
  }

  private boolean isSet(String key) {
    return has(config.report(), key, Report.Effect.APPLIED);
  }

  private static boolean has(Report report, String key, Report.Effect effect) {
    return report.rows().stream()
        .anyMatch(row -> row.key().endsWith(key) && row.effect() == effect);
  }

  /** Lets a step's result report the learning rate of the model's first tensor. */
  private record OwnLearningRate(TensorRule first) implements LearningRateSchedule {
    @Override
    public double at(long update) {
      return first.latestLearningRate();
    }
  }
}
