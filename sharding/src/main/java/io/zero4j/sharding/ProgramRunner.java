package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.control.IssuedStep;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.mesh.MeshAxis;
import io.zero4j.sharding.optim.OptimizerGroups;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Schedule;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Issues whole steps of a {@link Program}, in parts that the schedule may capture and replay. */
final class ProgramRunner implements MicroBatch {
  /** What decides the ops of a step, so that a replay is valid while it stays equal. */
  private record Plan(Program program, List<Integer> exchangeModes, List<Object> optimizerOps) {}

  private final Schedule schedule;
  private final TrafficCounter trafficCounter;
  private final Leases leases;
  private final Stepper stepper;
  private final List<Submesh> submeshes;
  private final MeshGroups mesh;
  private final StepControl control;

  private final int accumulation;
  private final Map<Schedule.Part, Traffic> trafficOfPart = new EnumMap<>(Schedule.Part.class);
  private List<Object> optimizerOps;

  ProgramRunner(
      Schedule schedule,
      TrafficCounter trafficCounter,
      Leases leases,
      Stepper stepper,
      List<Submesh> submeshes,
      MeshGroups mesh,
      StepControl control,
      int accumulation) {
    this.schedule = schedule;
    this.trafficCounter = trafficCounter;
    this.leases = leases;
    this.stepper = stepper;
    this.submeshes = submeshes;
    this.mesh = mesh;
    this.control = control;

    this.accumulation = accumulation;
    optimizerOps = control.updateInputs().groups().comingOps();
  }

  /** Issues one step, while the one before may still run. */
  IssuedStep train(Program program) {
    stepper.requireBetweenSteps("run a program");
    OptimizerGroups groups = control.updateInputs().groups();
    if (!optimizerOps.equals(groups.comingOps())) {
      submeshes.forEach(each -> each.weights.settle());
      groups.takeUpRules();
      optimizerOps = groups.comingOps();
    }
    control.prepare(0, 0, trafficCounter.takeOrder());
    stepper.beginProgram();
    List<Integer> exchangeModes = new ArrayList<>();
    for (Submesh each : submeshes) {
      each.lookahead.restart();
      exchangeModes.add(each.exchange.beginStep(control.steps() + 1));
    }
    Plan plan = new Plan(program, exchangeModes, optimizerOps);
    rewind();
    trafficCounter.takeTraffic();
    Traffic traffic = Traffic.NONE;
    for (int index = 0; index < accumulation; index++) {
      Schedule.Part part =
          index == accumulation - 1
              ? Schedule.Part.LAST
              : index == 0 ? Schedule.Part.FIRST : Schedule.Part.MIDDLE;
      program.load(index, trafficCounter);
      schedule.run(plan, part, () -> issue(program, part));
      traffic = traffic.plus(Objects.requireNonNull(trafficOfPart.get(part)));
    }
    IssuedStep step = control.publish();
    stepper.endProgram();
    trafficCounter.endStep(traffic);
    schedule.stepIssued();
    return step;
  }

  /**
   * Returns to the state from which a replay starts. If updates have been issued since, the
   * gradient factor is withdrawn, so that issuing them again does nothing.
   */
  private void rewind() {
    submeshes.forEach(each -> each.weights.updateLeader());
    if (!submeshes.stream().allMatch(each -> each.weights.allArePending())) {
      submeshes.forEach(each -> each.weights.settle());
      trafficCounter.issue(Lane.GATHER, new Clear(control.updateInputs().gradientFactor()));
    }
    submeshes.forEach(each -> each.weights.rewind());
  }

  /** Not called where the schedule replays the part. */
  private void issue(Program program, Schedule.Part part) {
    stepper.issue(part, () -> program.run(this));
    trafficOfPart.put(part, trafficCounter.takeTraffic());
  }

  @Override
  public Lease forward(Unit unit) {
    return leases.forward(unit);
  }

  @Override
  public Lease backward(Unit unit) {
    return stepper.backward(unit, true);
  }

  @Override
  public Lease gradients(Unit unit) {
    return stepper.backward(unit, false);
  }

  @Override
  public boolean followsInStep() {
    return !stepper.isFirstMicroBatch();
  }

  @Override
  public void launch(Op op) {
    trafficCounter.issue(Lane.COMPUTE, op);
  }

  @Override
  public void launchAside(Op op) {
    trafficCounter.issue(Lane.ASIDE, op);
  }

  @Override
  public void transfer(Lane lane, Op copy) {
    trafficCounter.issue(lane, copy);
  }

  @Override
  public Buffer lossFactor() {
    return control.lossFactor();
  }

  @Override
  public Buffer tally() {
    return control.tally();
  }

  @Override
  public Communicator communicator(MeshAxis axis) {
    return mesh.along(axis);
  }
}
