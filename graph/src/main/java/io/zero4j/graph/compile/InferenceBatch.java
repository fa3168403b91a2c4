package io.zero4j.graph.compile;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.mesh.MeshAxis;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.schedule.Lane;
import java.util.function.Function;

/**
 * A forward pass on an engine, between its steps.
 *
 * @param leases opens the forward lease of a unit
 */
public record InferenceBatch(
    Engine engine, Function<Unit, Lease> leases, Buffer lossFactor, Buffer tally)
    implements MicroBatch {
  @Override
  public Lease forward(Unit unit) {
    return leases.apply(unit);
  }

  @Override
  public Lease backward(Unit unit) {
    throw new IllegalStateException("inference has no backward pass");
  }

  @Override
  public Lease gradients(Unit unit) {
    return backward(unit);
  }

  @Override
  public Communicator communicator(MeshAxis axis) {
    return engine.communicator(axis);
  }

  @Override
  public void launch(Op op) {
    engine.lanes().issue(Lane.COMPUTE, op);
  }
}
