package io.zero4j.models.layer;

import io.zero4j.models.op.FinishSums;
import io.zero4j.models.op.PartialSums;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.program.MicroBatch;
import java.util.ArrayList;
import java.util.List;

/**
 * A lease together with the micro-batch that it belongs to. The gradients of vectors are column
 * sums, and closing the scope finishes all of them in one op.
 */
public final class Scope implements AutoCloseable {
  private final MicroBatch batch;
  private final Lease lease;
  private final List<FinishSums.Sum> unfinished = new ArrayList<>();

  private Scope(MicroBatch batch, Lease lease) {
    this.batch = batch;
    this.lease = lease;
  }

  /** See {@link MicroBatch#forward}. */
  public static Scope forward(MicroBatch batch, Unit unit) {
    return new Scope(batch, batch.forward(unit));
  }

  /** See {@link MicroBatch#backward}. */
  public static Scope backward(MicroBatch batch, Unit unit) {
    return new Scope(batch, batch.backward(unit));
  }

  /** See {@link MicroBatch#gradients}. */
  public static Scope gradients(MicroBatch batch, Unit unit) {
    return new Scope(batch, batch.gradients(unit));
  }

  public void launch(Op op) {
    batch.launch(op);
  }

  MicroBatch batch() {
    return batch;
  }

  Buffer weights(Parameter parameter) {
    return lease.weights(parameter);
  }

  Lease.Gradient gradient(Parameter parameter) {
    return lease.gradient(parameter);
  }

  /** Makes {@code sums}, which must stay as they are until closing, the gradient of a vector. */
  void gradientFrom(PartialSums sums, Parameter vector) {
    Lease.Gradient gradient = lease.gradient(vector);
    unfinished.add(new FinishSums.Sum(sums, gradient.buffer(), gradient.add()));
  }

  @Override
  public void close() {
    try (lease) {
      if (!unfinished.isEmpty()) {
        batch.launch(new FinishSums(unfinished));
      }
    }
  }
}
