package io.zero4j.sharding.program;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.mesh.Mesh;
import io.zero4j.sharding.mesh.MeshAxis;
import io.zero4j.sharding.schedule.Lane;

/** What a {@link Program} issues one micro-batch through. Nothing here blocks the host. */
public interface MicroBatch {
  Lease forward(Unit unit);

  /**
   * Borrows weights and gradients. It also serves a forward pass that is followed at once by
   * backward.
   */
  Lease backward(Unit unit);

  /** A backward lease with gradients alone, which needs no gather. */
  Lease gradients(Unit unit);

  /** Whether an earlier micro-batch of the same step has run, and so has seen the same weights. */
  default boolean followsInStep() {
    return false;
  }

  /** Queues an op on the compute lane. */
  void launch(Op op);

  /**
   * The same for an op whose result the next ones do not need. It may then run beside them, on the
   * part of the device that they leave idle.
   */
  default void launchAside(Op op) {
    launch(op);
  }

  /** The same for a copy to or from the host, on {@link Lane#COPY_OUT} or {@link Lane#COPY_IN}. */
  default void transfer(Lane lane, Op copy) {
    launch(copy);
  }

  /**
   * One fp32 on the device. Backward computes the gradient of this number times the <em>sum</em> of
   * the losses of the micro-batch's tokens.
   */
  Buffer lossFactor();

  /**
   * Two fp64 on the device, to which every micro-batch adds the sum of its losses and the number of
   * tokens in that sum. The engine divides by the total over all micro-batches and ranks.
   */
  Buffer tally();

  /** This rank's group along one of the {@link Mesh#modelAxes}, for the compute lane. */
  default Communicator communicator(MeshAxis axis) {
    throw new IllegalStateException("this pass runs on one rank, and has no " + axis);
  }
}
