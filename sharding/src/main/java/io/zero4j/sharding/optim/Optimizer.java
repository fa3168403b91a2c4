package io.zero4j.sharding.optim;

import java.util.Optional;

/**
 * A rule, with the learning rate and weight decay of the default parameter group.
 *
 * @param muon updates the blocks' matrices, and leaves the other parameters to the rule
 */
public record Optimizer(
    UpdateRule rule, LearningRateSchedule learningRate, double weightDecay, Optional<Muon> muon) {
  /** One rule for all parameters. */
  public Optimizer(UpdateRule rule, LearningRateSchedule learningRate, double weightDecay) {
    this(rule, learningRate, weightDecay, Optional.empty());
  }
}
