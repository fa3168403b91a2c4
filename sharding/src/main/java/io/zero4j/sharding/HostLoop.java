package io.zero4j.sharding;

import io.zero4j.runtime.Internal;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Schedule;

/** What a caller that computes on the host needs besides {@link Engine}. */
@Internal
public final class HostLoop {
  private final Schedule schedule;
  private final Stepper stepper;

  HostLoop(Schedule schedule, Stepper stepper) {
    this.schedule = schedule;
    this.stepper = stepper;
  }

  /** A backward lease that gathers no weights. It blocks until the gradients can be written. */
  public Lease gradients(Unit unit) {
    return ready(stepper.backward(unit, false));
  }

  Lease ready(UnitLease lease) {
    schedule.issue(Lane.COMPUTE, lease.asOp());
    schedule.computeStream().synchronize();
    return lease;
  }

  /** All ranks, for the caller's own collectives on {@link Lane#REDUCE}. */
  public Communicator world() {
    return schedule.communicator(Lane.REDUCE);
  }
}
