package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.control.IssuedStep;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.muon.Orthogonalizer;
import io.zero4j.sharding.schedule.Schedule;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Knows where the step stands, and begins and ends its micro-batches, for a caller's own loop and
 * for {@link ProgramRunner} alike.
 */
final class Stepper {
  private final Schedule schedule;
  private final TrafficCounter trafficCounter;
  private final Leases leases;
  private final List<Submesh> submeshes;
  private final StepControl control;
  private final int accumulation;

  /** The part of a program's step whose ops are being issued. */
  private Schedule.@Nullable Part part;

  /** Of a caller's own loop. A program's are not counted, since a replay runs no Java. */
  private int microBatchesEnded;

  private boolean inMicroBatch;
  private boolean inProgram;
  private double lossSum;
  private double weightSum;

  Stepper(
      Schedule schedule,
      TrafficCounter trafficCounter,
      Leases leases,
      List<Submesh> submeshes,
      StepControl control,
      int accumulation) {
    this.schedule = schedule;
    this.trafficCounter = trafficCounter;
    this.leases = leases;
    this.submeshes = submeshes;
    this.control = control;

    this.accumulation = accumulation;
  }

  /** A micro-batch begins with its first backward lease. */
  UnitLease backward(Unit unit, boolean withWeights) {
    return leases.backward(unit, withWeights, this::beginMicroBatch);
  }

  private void beginMicroBatch() {
    if (!inMicroBatch) {
      inMicroBatch = true;
      for (Submesh each : submeshes) {
        if (!inProgram) {
          each.exchange.beginStep(control.steps() + 1);
        }
        each.gradients.begin(isFirstMicroBatch(), isLastMicroBatch());
      }
    }
  }

  boolean isFirstMicroBatch() {
    return part == null ? microBatchesEnded == 0 : part == Schedule.Part.FIRST || accumulation == 1;
  }

  private boolean isLastMicroBatch() {
    return part == null ? microBatchesEnded >= accumulation - 1 : part == Schedule.Part.LAST;
  }

  /**
   * Ends a micro-batch, whose loss and weight are these plus whatever its ops added to the tally.
   */
  void endMicroBatch(double loss, double weight) {
    finishMicroBatch();
    microBatchesEnded++;
    lossSum += loss;
    weightSum += weight;
  }

  private void finishMicroBatch() {
    leases.requireNone("end a micro-batch");
    beginMicroBatch();
    for (Submesh each : submeshes) {
      each.gradients.end();
      each.weights.endMicroBatch();
      each.lookahead.restart();
    }
    inMicroBatch = false;
  }

  /**
   * Ends a step of a caller's own loop. The device has this step's forward and backward to do, so
   * it loses nothing while the host waits for the step before.
   */
  StepResult step() {
    leases.requireNone("step");
    if (inMicroBatch) {
      endMicroBatch(Double.NaN, 1);
    } else if (microBatchesEnded == 0) {
      endMicroBatch(0, 0);
    }
    control.awaitLast();
    control.prepare(lossSum, weightSum, List.of());
    conclude();
    submeshes.forEach(each -> each.weights.expire());
    microBatchesEnded = 0;
    lossSum = 0;
    weightSum = 0;
    IssuedStep step = control.publish();
    trafficCounter.endStep(trafficCounter.takeTraffic());
    schedule.stepIssued();
    return step;
  }

  /** Issues the ops that end a prepared step. */
  private void conclude() {
    schedule.enter(Schedule.Phase.STEP);
    for (Submesh each : submeshes) {
      each.gradients.finish();
      each.weights.settle();
    }
    control.conclude(trafficCounter.takeOrder());
    for (Submesh each : submeshes) {
      each.exchange.endStep(control.updateInputs().stepFactor(), control.lossFactor());
      each.muon.ifPresent(Orthogonalizer::issue);
      each.weights.passDecisionToStore();
    }
  }

  /** Hears that a program's step begins. Until {@link #endProgram}, the weights are not whole. */
  void beginProgram() {
    inProgram = true;
  }

  /**
   * Issues a part of a program's step. A replay does not call this, so it changes nothing on the
   * host that the next step depends on.
   */
  void issue(Schedule.Part part, Runnable passes) {
    this.part = part;
    passes.run();
    finishMicroBatch();
    submeshes.forEach(each -> each.weights.vacateSlots());
    if (part == Schedule.Part.LAST) {
      conclude();
    }
    this.part = null;
  }

  /**
   * Ends a program's step, in the same way whether it was issued or replayed. The first update
   * starts at once, so that the device has work while the next input arrives and its graph is
   * launched.
   */
  void endProgram() {
    for (Submesh each : submeshes) {
      each.weights.expire();
      each.weights.updateLeader();
    }
    inProgram = false;
  }

  /**
   * Refuses to go on from a step that broke off, whose updates may be lost in a graph that never
   * ran.
   */
  void requireIntact() {
    if (inProgram) {
      throw new RunFailedException(
          "an earlier step broke off with an error, so the weights are not whole: close the engine");
    }
  }

  void requireBetweenSteps(String what) {
    requireIntact();
    leases.requireNone(what);
    if (inMicroBatch || microBatchesEnded > 0) {
      throw new BadInputException("cannot " + what + " in the middle of a step: call step() first");
    }
  }
}
