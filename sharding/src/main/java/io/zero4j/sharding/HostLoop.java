package io.zero4j.sharding;

import io.zero4j.runtime.Internal;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.optim.GroupRule;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Schedule;
import java.util.Map;

/** What a caller that computes on the host, with rules of its own, needs besides {@link Engine}. */
@Internal
public final class HostLoop {
  private final Schedule schedule;
  private final Stepper stepper;
  private final GradientFlow gradients;
  private final StepControl control;

  HostLoop(Schedule schedule, Stepper stepper, GradientFlow gradients, StepControl control) {
    this.schedule = schedule;
    this.stepper = stepper;
    this.gradients = gradients;
    this.control = control;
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

  /**
   * This rank's share of the sum of squares of each rule's summed gradients; a rule that it holds
   * nothing of is absent. All ranks call this together, between a step's last micro-batch and its
   * end.
   */
  public Map<GroupRule, Double> gradientSquares() {
    gradients.finish();
    return control.squaresByRule();
  }

  /** All ranks, for the caller's own collectives on {@link Lane#REDUCE}. */
  public Communicator world() {
    return schedule.communicator(Lane.REDUCE);
  }
}
