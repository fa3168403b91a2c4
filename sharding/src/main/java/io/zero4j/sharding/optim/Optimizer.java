package io.zero4j.sharding.optim;

/** A rule, with the rate and weight decay of the default parameter group. */
public record Optimizer(UpdateRule rule, RateSchedule rate, double weightDecay) {}
