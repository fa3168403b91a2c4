package io.zero4j.sharding;

import io.zero4j.runtime.Internal;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.store.Quantity;
import java.util.List;

/**
 * Reads and writes lasting state by parameter: its exact weights, or one of its optimizer's
 * moments. Pending updates are applied first. All ranks make each call together.
 */
@Internal
public final class StateIo {
  private final BucketIndex bucketIndex;
  private final Leases leases;
  private final StepControl control;
  private final List<Submesh> submeshes;

  StateIo(BucketIndex bucketIndex, Leases leases, StepControl control, List<Submesh> submeshes) {
    this.bucketIndex = bucketIndex;
    this.leases = leases;
    this.control = control;
    this.submeshes = submeshes;
  }

  /** Gives every rank all of one quantity of a whole parameter. */
  public void read(Parameter parameter, Quantity quantity, WeightSink sink) {
    settle("read weights");
    BucketIndex.Location location = bucketIndex.ofParts(parameter);
    location
        .share()
        .submesh()
        .io
        .read(location.weights(), location.entry(), parameter, quantity, sink);
  }

  /**
   * Replaces one quantity of a parameter that is not divided. Each rank is asked for its own piece
   * alone.
   */
  public void write(Parameter parameter, Quantity quantity, Initializer values) {
    settle("write weights");
    BucketIndex.Location location = bucketIndex.of(parameter);
    Submesh submesh = location.share().submesh();
    submesh.io.write(location.weights(), location.entry(), quantity, values);
    if (quantity.equals(Quantity.WEIGHTS)) {
      submesh.weights.rewritten(location.share().bucket());
    }
  }

  private void settle(String what) {
    leases.requireNone(what);
    control.awaitLast();
    submeshes.forEach(each -> each.weights.settle());
  }
}
