package io.zero4j.sharding;

import io.zero4j.runtime.Internal;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.store.Quantity;

/**
 * Reads and writes lasting state by parameter: its exact weights, or one of its optimizer's
 * moments. Pending updates are applied first. All ranks make each call together.
 */
@Internal
public final class StateIo {
  private final Directory directory;
  private final Leases leases;
  private final StepControl control;
  private final WeightFlow weights;
  private final WeightIo io;

  StateIo(
      Directory directory, Leases leases, StepControl control, WeightFlow weights, WeightIo io) {
    this.directory = directory;
    this.leases = leases;
    this.control = control;
    this.weights = weights;
    this.io = io;
  }

  /** Gives a bucket its first weights. */
  void initialize(BucketMemory memory) {
    for (BucketMemory.Weights segment : memory.weights()) {
      for (Segment.Entry entry : segment.segment().entries()) {
        io.write(segment, entry, Quantity.WEIGHTS, entry.parameter().initializer());
      }
    }
    weights.rewritten(memory.bucket());
  }

  /** Gives every rank all of one quantity of a parameter. */
  public void read(Parameter parameter, Quantity quantity, WeightSink sink) {
    Directory.Location location = settled(parameter, "read weights");
    io.read(location.weights(), location.entry(), quantity, sink);
  }

  /** Replaces one quantity of a parameter. Each rank is asked for its own piece alone. */
  public void write(Parameter parameter, Quantity quantity, Initializer values) {
    Directory.Location location = settled(parameter, "write weights");
    io.write(location.weights(), location.entry(), quantity, values);
    if (quantity.equals(Quantity.WEIGHTS)) {
      weights.rewritten(location.bucket());
    }
  }

  private Directory.Location settled(Parameter parameter, String what) {
    leases.requireNone(what);
    control.awaitLast();
    weights.settle();
    return directory.of(parameter);
  }
}
