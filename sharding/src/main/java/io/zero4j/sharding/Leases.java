package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.schedule.Pass;
import io.zero4j.sharding.schedule.Schedule;
import java.util.ArrayList;
import java.util.List;

/** Lends units, and knows which are out. */
final class Leases {
  private final Schedule schedule;
  private final Directory directory;
  private final WeightFlow weights;
  private final GradientFlow gradients;
  private final List<UnitLease> open = new ArrayList<>();

  Leases(Schedule schedule, Directory directory, WeightFlow weights, GradientFlow gradients) {
    this.schedule = schedule;
    this.directory = directory;
    this.weights = weights;
    this.gradients = gradients;
  }

  UnitLease forward(Unit unit) {
    return lend(unit, Pass.FORWARD, true, () -> {});
  }

  /** Lends a unit's gradients, after {@code beginMicroBatch} has made room for them. */
  UnitLease backward(Unit unit, boolean withWeights, Runnable beginMicroBatch) {
    return lend(unit, Pass.BACKWARD, withWeights, beginMicroBatch);
  }

  private UnitLease lend(Unit unit, Pass pass, boolean withWeights, Runnable beginMicroBatch) {
    Bucket bucket = directory.of(unit).bucket();
    schedule.enter(pass == Pass.FORWARD ? Schedule.Phase.FORWARD : Schedule.Phase.BACKWARD);
    if (withWeights) {
      weights.acquire(bucket, pass);
    }
    Runnable release = withWeights ? () -> weights.release(bucket) : () -> {};
    Buffer draft = null;
    if (pass == Pass.BACKWARD) {
      try {
        beginMicroBatch.run();
        draft = gradients.open(bucket, unit).orElse(null);
      } catch (BadInputException refused) {
        release.run();
        throw refused;
      }
    }
    UnitLease lease = new UnitLease(unit, directory, withWeights, draft, gradients);
    open.add(lease);
    if (draft != null) {
      lease.onClose(() -> gradients.close(bucket));
    }
    lease.onClose(release);
    lease.onClose(() -> open.remove(lease));
    return lease;
  }

  void requireNone(String what) {
    if (!open.isEmpty()) {
      throw new BadInputException(
          "cannot " + what + " while " + open.getFirst() + " is leased: close the lease first");
    }
  }

  /** Ends all leases, as the engine closes. */
  void revoke() {
    open.forEach(UnitLease::revoke);
  }
}
