package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import org.jspecify.annotations.Nullable;

/**
 * What the end of a step leaves on the device for its updates.
 *
 * @param gradientFactor the step's factor for the gradients, and then each group's if they have
 *     their own. All are 0 if the step is skipped
 * @param coefficients the table of {@code groups}
 */
public record UpdateInputs(OptimizerGroups groups, Buffer gradientFactor, Buffer coefficients) {
  /** The same inputs in other memory. */
  public UpdateInputs in(Buffer otherGradientFactor, Buffer otherCoefficients) {
    return new UpdateInputs(groups, otherGradientFactor, otherCoefficients);
  }

  /** The step's own factor, without the groups'. */
  public Buffer stepFactor() {
    return gradientFactor.slice(0, 1);
  }

  /** This update's rounding of the sequence {@code key}, from its index {@code first} on. */
  public StochasticRounding rounding(long key, long first) {
    return new StochasticRounding(coefficients.slice(groups.updateNumberAt(), 1), key, first);
  }

  /** The op that updates state of one group. */
  public Update update(int group, Update.State state, @Nullable StochasticRounding rounding) {
    return new Update(
        groups.rule(group),
        groups.haveOwnFactors() ? gradientFactor.slice(1L + group, 1) : gradientFactor,
        coefficients.slice((long) group * UpdateRule.COEFFICIENTS, UpdateRule.COEFFICIENTS),
        state,
        rounding);
  }
}
