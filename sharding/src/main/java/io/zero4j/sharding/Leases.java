package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.schedule.Pass;
import io.zero4j.sharding.schedule.Schedule;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Lends units, and knows which are out. */
final class Leases {
  private final Schedule schedule;
  private final BucketIndex bucketIndex;

  private final List<UnitLease> open = new ArrayList<>();

  Leases(Schedule schedule, BucketIndex bucketIndex) {
    this.schedule = schedule;
    this.bucketIndex = bucketIndex;
  }

  UnitLease forward(Unit unit) {
    return lend(unit, Pass.FORWARD, true, () -> {});
  }

  /** Lends a unit's gradients, after {@code beginMicroBatch} has made room for them. */
  UnitLease backward(Unit unit, boolean withWeights, Runnable beginMicroBatch) {
    return lend(unit, Pass.BACKWARD, withWeights, beginMicroBatch);
  }

  private UnitLease lend(Unit unit, Pass pass, boolean withWeights, Runnable beginMicroBatch) {
    List<BucketIndex.UnitShare> shares = bucketIndex.of(unit);
    schedule.enter(pass == Pass.FORWARD ? Schedule.Phase.FORWARD : Schedule.Phase.BACKWARD);
    Map<Submesh, Buffer> microGradients = new HashMap<>();
    UnitLease lease = new UnitLease(unit, bucketIndex, withWeights, microGradients);
    List<Runnable> releases = new ArrayList<>();
    try {
      for (BucketIndex.UnitShare share : withWeights ? shares : List.<BucketIndex.UnitShare>of()) {
        share.submesh().weights.acquire(share.bucket(), pass);
        releases.add(() -> share.submesh().weights.release(share.bucket()));
      }
      if (pass == Pass.BACKWARD) {
        beginMicroBatch.run();
        shares.forEach(share -> openGradients(share, lease, microGradients));
      }
    } catch (BadInputException refused) {
      releases.forEach(Runnable::run);
      throw refused;
    }
    open.add(lease);
    releases.forEach(lease::onClose);
    lease.onClose(() -> open.remove(lease));
    return lease;
  }

  private static void openGradients(
      BucketIndex.UnitShare share, UnitLease lease, Map<Submesh, Buffer> microGradients) {
    GradientReducer gradients = share.submesh().gradients;
    gradients
        .open(share.bucket(), share.unit())
        .ifPresent(
            microGradient -> {
              microGradients.put(share.submesh(), microGradient);
              lease.onClose(() -> gradients.close(share.bucket()));
            });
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
