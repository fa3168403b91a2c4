package io.zero4j.sharding.optim;

import java.util.Optional;

/**
 * A rule, with the rate and weight decay of the default parameter group.
 *
 * @param muon updates the blocks' matrices, and leaves the other parameters to the rule
 */
public record Optimizer(
    UpdateRule rule, RateSchedule rate, double weightDecay, Optional<Muon> muon) {
  /** One rule for all parameters. */
  public Optimizer(UpdateRule rule, RateSchedule rate, double weightDecay) {
    this(rule, rate, weightDecay, Optional.empty());
  }
}
