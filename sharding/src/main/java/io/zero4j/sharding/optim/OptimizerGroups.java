package io.zero4j.sharding.optim;

import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.settings.ShardingSettings;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.IntStream;

/**
 * Numbers the sets of parameters that are updated alike, and lays out the table that tells the
 * device about them at each step. That has a row of coefficients for each group; then, if any has a
 * factor of its own, a row for each that says how to find it; and last, if state is rounded
 * stochastically, one with the number of the update.
 */
public final class OptimizerGroups {
  /** A parameter group, or the part of it that Muon updates. */
  public record Group(ParameterGroup settings, boolean orthogonalized) {}

  private final Optimizer optimizer;
  private final boolean rounded;
  private final List<Group> groups = new ArrayList<>();
  private final Map<Parameter, Integer> numbers = new HashMap<>();
  private final boolean ownFactors;
  private List<UpdateRule> rules;

  /**
   * Sorts a layout's trainable parameters.
   *
   * @throws BadInputException if Muon is asked for, and has no matrix to update
   */
  public OptimizerGroups(Layout layout, ShardingSettings settings) {
    optimizer = settings.optimizer();
    rounded = settings.precision().state().isRounded();
    Map<Group, Integer> known = new HashMap<>();
    for (Unit unit : layout.model()) {
      for (Parameter parameter : unit.parameters()) {
        if (!parameter.isFrozen()) {
          Group group = groupOf(unit, parameter);
          if (known.putIfAbsent(group, groups.size()) == null) {
            groups.add(group);
          }
          numbers.put(parameter, known.get(group));
        }
      }
    }
    if (optimizer.muon().isPresent() && groups.stream().noneMatch(Group::orthogonalized)) {
      throw new BadInputException(
          "Muon updates the matrices of a model's blocks, and this model trains none: set optimizer.type to AdamW, or put the hidden layers in blocks (Layers.block, or Unit.asBlock in a loop of your own)");
    }
    ownFactors =
        groups.stream()
            .anyMatch(group -> group.orthogonalized || group.settings.rule().isPresent());
    rules = comingRules();
  }

  private Group groupOf(Unit unit, Parameter parameter) {
    ParameterGroup settings = parameter.group().orElseThrow();
    boolean matrix = unit.isBlock() && parameter.shape().size() == 2 && parameter.elements() > 0;
    return new Group(settings, matrix && optimizer.muon().isPresent() && settings.rule().isEmpty());
  }

  public int size() {
    return groups.size();
  }

  public Group get(int group) {
    return groups.get(group);
  }

  /** The number of a trainable parameter's group. */
  public int of(Parameter parameter) {
    return Objects.requireNonNull(numbers.get(parameter));
  }

  /** The elementwise rule of the updates that are pending. */
  public UpdateRule rule(int group) {
    return rules.get(group);
  }

  /** Takes up the rules of the step that is about to end. No update may be pending. */
  public void takeUpRules() {
    rules = comingRules();
  }

  private List<UpdateRule> comingRules() {
    return groups.stream()
        .map(
            group ->
                group.orthogonalized
                    ? Muon.STEP
                    : group.settings.rule().map(GroupRule::rule).orElse(optimizer.rule()))
        .toList();
  }

  /** Whether the step that is about to end needs the norms of groups. */
  public boolean needNorms() {
    return IntStream.range(0, size()).anyMatch(group -> scaling(group).needsNorm());
  }

  /** Stands for the ops that end the coming step, and update after it. */
  public List<Object> comingOps() {
    return List.of(comingRules(), needNorms());
  }

  /**
   * A group's coefficients for applied update number {@code update}, at the scheduled learning
   * rate.
   */
  private double[] coefficients(int group, long update, double learningRate) {
    ParameterGroup settings = get(group).settings;
    if (settings.rule().isPresent()) {
      return settings.rule().get().coefficients();
    }
    double factor = get(group).orthogonalized ? optimizer.muon().orElseThrow().rateFactor() : 1;
    return rule(group)
        .coefficients(
            update,
            learningRate * settings.rateFactor() * factor,
            settings.weightDecay().orElse(optimizer.weightDecay()));
  }

  /** For the step that is about to end. */
  public GradientScaling scaling(int group) {
    return get(group).orthogonalized
        ? GradientScaling.NONE
        : get(group).settings.rule().map(GroupRule::scaling).orElse(GradientScaling.MEAN);
  }

  /** Whether the groups' gradients are multiplied by anything but the step's gradient factor. */
  public boolean haveOwnFactors() {
    return ownFactors;
  }

  /** The number of fp32 in {@link UpdateInputs#gradientFactor}. */
  public int gradientFactorLength() {
    return ownFactors ? 1 + size() : 1;
  }

  /** The number of fp32 in the table. */
  public int tableLength() {
    return updateNumberAt() + (rounded ? UpdateRule.COEFFICIENTS : 0);
  }

  /** Where the rows of the factors start in the table. */
  public int factorRowsAt() {
    return size() * UpdateRule.COEFFICIENTS;
  }

  int updateNumberAt() {
    return ownFactors ? 2 * factorRowsAt() : factorRowsAt();
  }

  /** The table for an update, but for the rows of the factors. */
  public float[] table(long update, double learningRate) {
    float[] table = new float[tableLength()];
    for (int group = 0; group < size(); group++) {
      double[] values = coefficients(group, update, learningRate);
      for (int i = 0; i < values.length; i++) {
        table[group * UpdateRule.COEFFICIENTS + i] = (float) values[i];
      }
    }
    if (rounded) {
      table[updateNumberAt()] = (float) (update % StochasticRounding.PERIOD);
    }
    return table;
  }
}
