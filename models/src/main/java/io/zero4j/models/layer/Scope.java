package io.zero4j.models.layer;

import io.zero4j.models.op.FinishSums;
import io.zero4j.models.op.PartialSums;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.program.MicroBatch;
import java.util.ArrayList;
import java.util.List;

/**
 * A lease together with the micro-batch that it belongs to. The gradients of vectors are column
 * sums, which one op finishes together, at the latest when the scope closes.
 */
public final class Scope implements AutoCloseable {
  private final MicroBatch batch;
  private final Lease lease;
  private final Buffer staging;
  private final List<FinishSums.Sum> unfinished = new ArrayList<>();

  /**
   * Takes over a lease.
   *
   * @param staging at least the {@link Linear#stagingElements} of each product that uses the scope
   */
  public Scope(MicroBatch batch, Lease lease, Buffer staging) {
    this.batch = batch;
    this.lease = lease;
    this.staging = staging;
  }

  public void launch(Op op) {
    batch.launch(op);
  }

  /** See {@link MicroBatch#launchAside}. */
  void launchAside(Op op) {
    batch.launchAside(op);
  }

  MicroBatch batch() {
    return batch;
  }

  Buffer staging() {
    return staging;
  }

  Buffer weights(Parameter parameter) {
    return lease.weights(parameter);
  }

  Lease.Gradient gradient(Parameter parameter) {
    return lease.gradient(parameter);
  }

  /** Makes {@code sums}, which must stay as they are until finished, the gradient of a vector. */
  void gradientFrom(PartialSums sums, Parameter vector) {
    if (!vector.isFrozen()) {
      Lease.Gradient gradient = lease.gradient(vector);
      finishLater(new FinishSums.Sum(sums, gradient.buffer(), gradient.add()));
    }
  }

  void finishLater(FinishSums.Sum sum) {
    unfinished.add(sum);
  }

  /** Finishes the gradients of vectors now, so that their sums are free for the next block. */
  public void finishSums() {
    if (!unfinished.isEmpty()) {
      launchAside(new FinishSums(List.copyOf(unfinished)));
      unfinished.clear();
    }
  }

  @Override
  public void close() {
    try (lease) {
      finishSums();
    }
  }
}
