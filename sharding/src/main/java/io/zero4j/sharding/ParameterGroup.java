package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import io.zero4j.sharding.optim.GroupRule;
import io.zero4j.sharding.optim.WeightConstraint;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalDouble;
import org.jspecify.annotations.Nullable;

/**
 * How the optimizer treats some parameters. A group is immutable and derives from {@link #DEFAULT}.
 * Groups with equal settings are the same group. A setting that is negative or not finite throws
 * {@link BadInputException}.
 */
public final class ParameterGroup {
  /** The optimizer's own learning rate and weight decay. */
  public static final ParameterGroup DEFAULT =
      new ParameterGroup(1, OptionalDouble.empty(), null, List.of());

  private final double rateFactor;
  private final OptionalDouble weightDecay;
  private final @Nullable GroupRule rule;
  private final List<WeightConstraint> constraints;

  private ParameterGroup(
      double rateFactor,
      OptionalDouble weightDecay,
      @Nullable GroupRule rule,
      List<WeightConstraint> constraints) {
    this.constraints = constraints;
    this.rule = rule;
    this.rateFactor = rateFactor;
    this.weightDecay = weightDecay;
  }

  /**
   * A group whose learning rate is {@code factor} times the scheduled learning rate, at every step.
   */
  public ParameterGroup withRateFactor(double factor) {
    return new ParameterGroup(checked("rate factor", factor), weightDecay, rule, constraints);
  }

  /** A group with this weight decay in place of the optimizer's. */
  public ParameterGroup withWeightDecay(double decay) {
    return new ParameterGroup(
        rateFactor, OptionalDouble.of(checked("weight decay", decay)), rule, constraints);
  }

  /** The group that {@code rule} updates in place of the optimizer. */
  @Internal
  public static ParameterGroup of(GroupRule rule) {
    return new ParameterGroup(1, OptionalDouble.empty(), rule, List.of());
  }

  /** A group whose parameters are put back within these bounds, in order, after each update. */
  @Internal
  public ParameterGroup constrainedBy(List<WeightConstraint> bounds) {
    return new ParameterGroup(rateFactor, weightDecay, rule, List.copyOf(bounds));
  }

  @Internal
  public List<WeightConstraint> constraints() {
    return constraints;
  }

  /** Empty where the optimizer's applies. */
  @Internal
  public Optional<GroupRule> rule() {
    return Optional.ofNullable(rule);
  }

  /** What the scheduled learning rate is multiplied by: 1 unless it was set. */
  public double rateFactor() {
    return rateFactor;
  }

  /** Its weight decay; empty where the optimizer's applies. */
  public OptionalDouble weightDecay() {
    return weightDecay;
  }

  private static double checked(String what, double value) {
    if (!Double.isFinite(value) || value < 0) {
      throw new BadInputException("a group's " + what + " must be 0 or more, not " + value);
    }
    return value;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof ParameterGroup that
        && Double.compare(rateFactor, that.rateFactor) == 0
        && weightDecay.equals(that.weightDecay)
        && Objects.equals(rule, that.rule)
        && constraints.equals(that.constraints);
  }

  @Override
  public int hashCode() {
    return Objects.hash(rateFactor, weightDecay, rule, constraints);
  }

  @Override
  public String toString() {
    if (rule != null) {
      return rule.toString();
    }
    return "rate x"
        + rateFactor
        + (weightDecay.isPresent() ? ", decay " + weightDecay.getAsDouble() : "");
  }
}
