package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Pass;
import io.zero4j.sharding.schedule.Schedule;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Walks through micro-batches and steps: hands out leases, and tells the two flows where the step
 * stands.
 */
final class Stepper implements MicroBatch {
  /** What decides the ops of a step, so that a replay is valid while it stays equal. */
  private record Plan(Program program, int exchangeMode) {}

  private final Schedule schedule;
  private final Accounts accounts;
  private final Directory directory;
  private final WeightFlow weights;
  private final GradientFlow gradients;
  private final StepControl control;
  private final Exchange exchange;
  private final int accumulation;
  private final List<UnitLease> leases = new ArrayList<>();
  private final Map<Schedule.Part, Traffic> trafficOfPart = new EnumMap<>(Schedule.Part.class);

  private Traffic trafficOfStep = Traffic.NONE;
  private int microBatchesEnded;
  private boolean inMicroBatch;
  private boolean inProgram;
  private boolean inUnfinishedProgram;
  private double lossSum;
  private double weightSum;

  Stepper(
      Schedule schedule,
      Accounts accounts,
      Directory directory,
      WeightFlow weights,
      GradientFlow gradients,
      StepControl control,
      Exchange exchange,
      int accumulation) {
    this.schedule = schedule;
    this.accounts = accounts;
    this.directory = directory;
    this.weights = weights;
    this.gradients = gradients;
    this.control = control;
    this.exchange = exchange;
    this.accumulation = accumulation;
  }

  @Override
  public UnitLease forward(Unit unit) {
    return lease(unit, Pass.FORWARD, true);
  }

  @Override
  public UnitLease backward(Unit unit) {
    return lease(unit, Pass.BACKWARD, true);
  }

  @Override
  public UnitLease gradients(Unit unit) {
    return lease(unit, Pass.BACKWARD, false);
  }

  @Override
  public void launch(Op op) {
    accounts.issue(Lane.COMPUTE, op);
  }

  @Override
  public void launchAside(Op op) {
    accounts.issue(Lane.ASIDE, op);
  }

  @Override
  public Buffer lossFactor() {
    return control.lossFactor();
  }

  @Override
  public Buffer tally() {
    return control.tally();
  }

  private UnitLease lease(Unit unit, Pass pass, boolean withWeights) {
    Bucket bucket = directory.of(unit).bucket();
    schedule.enter(pass == Pass.FORWARD ? Schedule.Phase.FORWARD : Schedule.Phase.BACKWARD);
    if (withWeights) {
      weights.acquire(bucket, pass);
    }
    Runnable release = withWeights ? () -> weights.release(bucket) : () -> {};
    Buffer draft = null;
    if (pass == Pass.BACKWARD) {
      try {
        beginMicroBatch();
        draft = gradients.open(bucket, unit).orElse(null);
      } catch (BadInputException refused) {
        release.run();
        throw refused;
      }
    }
    UnitLease lease = new UnitLease(unit, directory, withWeights, draft, gradients);
    leases.add(lease);
    if (draft != null) {
      lease.onClose(() -> gradients.close(bucket));
    }
    lease.onClose(release);
    lease.onClose(() -> leases.remove(lease));
    return lease;
  }

  private void beginMicroBatch() {
    if (!inMicroBatch) {
      inMicroBatch = true;
      if (!inProgram) {
        exchange.beginStep(control.steps() + 1);
      }
      gradients.begin(microBatchesEnded == 0, microBatchesEnded >= accumulation - 1);
    }
  }

  /**
   * Ends a micro-batch, whose loss and weight are these plus whatever its ops added to the tally.
   */
  void endMicroBatch(double loss, double weight) {
    requireNoLease("end a micro-batch");
    beginMicroBatch();
    gradients.end();
    weights.endMicroBatch();
    schedule.lookahead().restart();
    inMicroBatch = false;
    microBatchesEnded++;
    lossSum += loss;
    weightSum += weight;
  }

  /** Ends a step of a caller's own loop. */
  StepResult step() {
    requireNoLease("step");
    if (inMicroBatch) {
      endMicroBatch(Double.NaN, 1);
    } else if (microBatchesEnded == 0) {
      endMicroBatch(0, 0);
    }
    StepResult result = control.prepare(lossSum, weightSum, List.of());
    conclude();
    trafficOfStep = accounts.takeTraffic();
    schedule.stepIssued();
    return result;
  }

  /**
   * Runs a whole step of declared ops. Where the schedule replays a part, none of this class's
   * state moves.
   */
  StepResult train(Program program) {
    requireBetweenSteps("run a program");
    StepResult result = control.prepare(0, 0, accounts.takeOrder());
    inUnfinishedProgram = true;
    schedule.lookahead().restart();
    Plan plan = new Plan(program, exchange.beginStep(result.step()));
    weights.rewind();
    accounts.takeTraffic();
    trafficOfStep = Traffic.NONE;
    for (int index = 0; index < accumulation; index++) {
      int ended = index;
      Schedule.Part part =
          index == accumulation - 1
              ? Schedule.Part.LAST
              : index == 0 ? Schedule.Part.FIRST : Schedule.Part.MIDDLE;
      program.load(index, accounts);
      schedule.run(
          plan,
          part,
          () -> {
            microBatchesEnded = ended;
            runMicroBatch(program);
            if (part == Schedule.Part.LAST) {
              conclude();
            }
            trafficOfPart.put(part, accounts.takeTraffic());
          });
      trafficOfStep = trafficOfStep.plus(Objects.requireNonNull(trafficOfPart.get(part)));
    }
    weights.startAhead();
    inUnfinishedProgram = false;
    schedule.stepIssued();
    return result;
  }

  private void runMicroBatch(Program program) {
    inProgram = true;
    try {
      program.run(this);
      endMicroBatch(0, 0);
      weights.vacateSlots();
    } finally {
      inProgram = false;
    }
  }

  private void conclude() {
    schedule.enter(Schedule.Phase.STEP);
    gradients.finish();
    weights.settle();
    control.conclude(accounts.takeOrder());
    exchange.endStep(control.updateInputs().verdict(), control.lossFactor());
    weights.expire();
    microBatchesEnded = 0;
    lossSum = 0;
    weightSum = 0;
  }

  /**
   * Refuses to go on from a step that broke off, whose updates may be lost in a graph that never
   * ran.
   */
  void requireIntact() {
    if (inUnfinishedProgram) {
      throw new RunFailedException(
          "an earlier step broke off with an error, so the weights are not whole: close the engine");
    }
  }

  /** Issues what the last step left pending, and returns the collectives since that step. */
  List<String> catchUp() {
    requireBetweenSteps("synchronize");
    weights.catchUp();
    return accounts.takeOrder();
  }

  /** Ends all leases, as the engine closes. */
  void revokeLeases() {
    leases.forEach(UnitLease::revoke);
  }

  Traffic trafficOfStep() {
    return trafficOfStep;
  }

  void requireBetweenSteps(String what) {
    requireIntact();
    requireNoLease(what);
    if (inMicroBatch || microBatchesEnded > 0) {
      throw new BadInputException("cannot " + what + " in the middle of a step: call step() first");
    }
  }

  void requireNoLease(String what) {
    if (!leases.isEmpty()) {
      throw new BadInputException(
          "cannot " + what + " while " + leases.getFirst() + " is leased: close the lease first");
    }
  }
}
