package io.zero4j.nd4j.update;

import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.optim.GradientScaling;
import io.zero4j.sharding.optim.GroupRule;
import io.zero4j.sharding.optim.HostRule;
import io.zero4j.sharding.optim.UpdateRule;
import io.zero4j.sharding.optim.WeightConstraint;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.NoOp;

/**
 * Updates one tensor as its {@link UpdateSpec} says at each step, so that a changed learning rate
 * takes effect. All of that runs on the device, unless it has {@link #obstacles}.
 */
public final class TensorRule implements GroupRule {
  private final String name;
  private final Supplier<UpdateSpec> updateSpec;
  private final boolean statistic;
  private final int moments;
  private final Optional<List<WeightConstraint>> constraints;
  private TensorRule leader = this;
  private TensorUpdate latest;
  private GradientScaling scaling;

  /** A rule without constraints. */
  public TensorRule(String name, Supplier<UpdateSpec> updateSpec, boolean statistic) {
    this(name, updateSpec, statistic, Optional.of(List.of()));
  }

  /**
   * Checks the spec.
   *
   * @param statistic whether the "gradient" is the change of a running statistic, times the rows
   * @param constraints empty if they are left to DL4J
   * @throws BadInputException if the spec needs the whole tensor in one place
   */
  public TensorRule(
      String name,
      Supplier<UpdateSpec> updateSpec,
      boolean statistic,
      Optional<List<WeightConstraint>> constraints) {
    this.constraints = constraints;
    this.name = name;
    this.updateSpec = updateSpec;
    this.statistic = statistic;
    UpdateSpec first = updateSpec.get();
    Updaters.requireShardable(first.updater(), name);
    moments = Updaters.moments(first.updater());
    latest = TensorUpdate.of(name, first, 0, 0);
    scaling = new GradientScaling(first.scaling(), first.threshold(), name, 0);
  }

  /** How many values of state it keeps for each weight. */
  public int moments() {
    return moments;
  }

  /** The first value of each moment. */
  public float[] initialMoments() {
    return Updaters.initialMoments(updateSpec.get().updater());
  }

  /** Whether its tensor is a running statistic, and no weight. */
  public boolean isStatistic() {
    return statistic;
  }

  /** The spec as it is now. */
  public UpdateSpec updateSpec() {
    return updateSpec.get();
  }

  /** A line for each thing in these rules that only ND4J can run. */
  public static List<String> obstacles(List<TensorRule> rules) {
    Map<String, String> firstTensors = new LinkedHashMap<>();
    for (TensorRule rule : rules) {
      if (rule.latest.rule() instanceof HostRule) {
        firstTensors.putIfAbsent(
            "the updater " + rule.updateSpec().updater().getClass().getName(), rule.name);
      }
      if (rule.constraints.isEmpty()) {
        firstTensors.putIfAbsent(
            "a constraint that is not DL4J's own or names no axis of its parameter", rule.name);
      }
    }
    return firstTensors.entrySet().stream()
        .map(each -> each.getKey() + ", first at " + each.getValue())
        .toList();
  }

  /** The first of some rules that can stand in for it, so that one launch updates both. */
  public TensorRule leaderIn(List<TensorRule> rules) {
    leader = rules.stream().filter(this::updatesAs).findFirst().orElse(this);
    return leader;
  }

  /** An equal updater would not do, since setLearningRate changes only the weights' own. */
  @SuppressWarnings("ReferenceEquality")
  private boolean updatesAs(TensorRule other) {
    UpdateSpec mine = updateSpec();
    UpdateSpec theirs = other.updateSpec();
    return (mine.updater() == theirs.updater() || mine.updater().getClass() == NoOp.class)
        && mine.equals(theirs)
        && statistic == other.statistic
        && !mine.normsEachTensor();
  }

  /**
   * Fixes the coming update of one layer's tensors.
   *
   * @param rows in the step, on all ranks
   */
  public static void decide(List<TensorRule> layer, double rows, int iteration, int epoch) {
    for (TensorRule rule : layer) {
      UpdateSpec now = rule.checkedSpec();
      rule.latest = TensorUpdate.of(rule.name, now, iteration, epoch);
      rule.scaling =
          new GradientScaling(
              now.scaling(),
              now.threshold(),
              (now.normsEachTensor() ? rule : layer.getFirst()).name,
              rule.statistic ? rows : 0);
    }
  }

  /** The spec, unless its updater no longer suits the state that the engine holds. */
  public UpdateSpec checkedSpec() {
    UpdateSpec now = updateSpec.get();
    if (Updaters.moments(now.updater()) != moments) {
      throw new BadInputException(
          "the updater of "
              + name
              + " has become "
              + now.updater()
              + ", which keeps other state: consolidate, and wrap again");
    }
    if (now.scaling() != scaling.mode()) {
      throw new BadInputException(
          "the gradient normalization of %s has become %s: consolidate, and wrap again"
              .formatted(name, now.normalization()));
    }
    if (leader != this && (now.normsEachTensor() || !now.equals(leader.updateSpec()))) {
      throw new BadInputException(
          "%s and %s were updated alike, and no longer are: consolidate, and wrap again"
              .formatted(leader.name, name));
    }
    return now;
  }

  /** The learning rate of the update that was fixed last. */
  public double latestLearningRate() {
    return latest.rate();
  }

  @Override
  public boolean countsInNorm() {
    return !statistic;
  }

  @Override
  public UpdateRule rule() {
    return latest.rule();
  }

  @Override
  public double[] coefficients() {
    return latest.coefficients().stream().mapToDouble(Double::doubleValue).toArray();
  }

  @Override
  public GradientScaling scaling() {
    return scaling;
  }

  /** Those that the engine applies. */
  public List<WeightConstraint> constraints() {
    return constraints.orElse(List.of());
  }

  @Override
  public String toString() {
    IUpdater updater = updateSpec.get().updater();
    return updater.getClass().getSimpleName()
        + (updater.hasLearningRate() ? " from rate " + updater.getLearningRate(0, 0) : "");
  }
}
