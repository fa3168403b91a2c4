package io.zero4j.nd4j.update;

import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.optim.GroupRule;
import io.zero4j.sharding.optim.HostRule;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.learning.config.IUpdater;

/**
 * Updates one tensor as its {@link Recipe} says at each step, so that a changed rate takes effect.
 */
public final class TensorRule implements GroupRule {
  private final String name;
  private final Supplier<Recipe> recipe;
  private final boolean statistic;
  private final int moments;
  private @Nullable TensorUpdate latest;

  /**
   * Checks the recipe.
   *
   * @param statistic whether the "gradient" is the change of a running statistic, times the rows
   * @throws BadInputException if the recipe needs the whole tensor in one place
   */
  public TensorRule(String name, Supplier<Recipe> recipe, boolean statistic) {
    this.name = name;
    this.recipe = recipe;
    this.statistic = statistic;
    Recipe first = recipe.get();
    Updaters.requireShardable(first.updater(), name);
    Penalties.of(name, first.regularization(), 1, 0, 0);
    moments = Updaters.moments(first.updater());
  }

  /** How many values of state it keeps for each weight. */
  public int moments() {
    return moments;
  }

  /** The first value of each moment. */
  public float[] initialMoments() {
    return Updaters.initialMoments(recipe.get().updater());
  }

  /** Whether its tensor is a running statistic, and no weight. */
  public boolean isStatistic() {
    return statistic;
  }

  /** The recipe as it is now. */
  public Recipe recipe() {
    return recipe.get();
  }

  /** Whether {@link #decide} must be given sums of squares. */
  public boolean needsNorm() {
    return recipe.get().needsNorm();
  }

  /**
   * Fixes the coming update of one layer's tensors.
   *
   * @param squares of each rule's gradients, summed over the step and the ranks
   * @param rows in the step, on all ranks
   */
  public static void decide(
      List<TensorRule> layer,
      Map<TensorRule, Double> squares,
      double rows,
      int iteration,
      int epoch) {
    Function<TensorRule, TensorUpdate.Squares> own =
        rule -> {
          double sum = squares.getOrDefault(rule, 0.0);
          return rule.statistic
              ? new TensorUpdate.Squares(0, sum / rows / rows)
              : new TensorUpdate.Squares(sum, 0);
        };
    TensorUpdate.Squares whole =
        layer.stream().map(own).reduce(new TensorUpdate.Squares(0, 0), TensorUpdate.Squares::plus);
    for (TensorRule rule : layer) {
      Recipe now = rule.snapshot();
      double rate =
          now.updater().hasLearningRate() ? now.updater().getLearningRate(iteration, epoch) : 1;
      rule.latest =
          new TensorUpdate(
              now,
              Penalties.of(rule.name, now.regularization(), rate, iteration, epoch),
              rate,
              iteration,
              epoch,
              rule.statistic ? 1 / rows : Double.NaN,
              now.normsWholeLayer() ? whole : own.apply(rule));
    }
  }

  /** The recipe, unless its updater no longer suits the state that the engine holds. */
  public Recipe checkedRecipe() {
    Recipe now = recipe.get();
    if (Updaters.moments(now.updater()) != moments) {
      throw new BadInputException(
          "the updater of "
              + name
              + " has become "
              + now.updater()
              + ", which keeps other state: consolidate, and wrap again");
    }
    return now;
  }

  private Recipe snapshot() {
    Recipe now = checkedRecipe();
    return new Recipe(
        now.updater().clone(),
        now.regularization(),
        now.normalization(),
        now.threshold(),
        now.ascends());
  }

  /** The rate of the update that was fixed last. */
  public double latestRate() {
    return Objects.requireNonNull(latest).rate();
  }

  @Override
  public boolean countsInNorm() {
    return !statistic;
  }

  @Override
  public HostRule latest() {
    return new HostRule(moments, Objects.requireNonNull(latest));
  }

  @Override
  public String toString() {
    IUpdater updater = recipe.get().updater();
    return updater.getClass().getSimpleName()
        + (updater.hasLearningRate() ? " from rate " + updater.getLearningRate(0, 0) : "");
  }
}
