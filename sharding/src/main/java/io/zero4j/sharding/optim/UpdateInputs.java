package io.zero4j.sharding.optim;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.ParameterGroup;
import java.util.List;

/**
 * What the end of a step leaves on the device for its updates.
 *
 * @param verdict see {@link Update}
 * @param coefficients {@link UpdateRule#COEFFICIENTS} fp32 for each of {@code groups}
 */
public record UpdateInputs(
    UpdateRule rule, Buffer verdict, Buffer coefficients, List<ParameterGroup> groups) {
  /** The same inputs in other memory. */
  public UpdateInputs in(Buffer otherVerdict, Buffer otherCoefficients) {
    return new UpdateInputs(rule, otherVerdict, otherCoefficients, groups);
  }

  /** The op that updates state of one group. */
  public Update update(ParameterGroup group, Update.State state) {
    long first = (long) groups.indexOf(group) * UpdateRule.COEFFICIENTS;
    UpdateRule chosen = group.rule().<UpdateRule>map(GroupRule::latest).orElse(rule);
    return new Update(chosen, verdict, coefficients.slice(first, UpdateRule.COEFFICIENTS), state);
  }
}
