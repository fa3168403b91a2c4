package io.zero4j.graph.compile;

import io.zero4j.graph.Value;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Region;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.mesh.MeshAxis;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.schedule.Lane;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Issues a walk's ops on the planned buffers, under the leases that its trace showed it to need.
 */
final class Dispatcher implements Emitter, AutoCloseable {
  /** Stands for the memory of what only dead ops use. */
  private static final Region NOWHERE = new Region();

  private final MicroBatch batch;
  private final Iterator<Buffer> buffers;
  private final Iterator<GraphTrace.LeaseKind> leases;
  private final Predicate<Op> redundant;
  private @Nullable Lease lease;

  /** Takes a buffer of bytes for each allocation, and a kind for each visit. */
  Dispatcher(
      MicroBatch batch, List<Buffer> buffers, List<GraphTrace.LeaseKind> leases, Fp8Cache cache) {
    this.batch = batch;
    this.redundant = cache.redundant(batch.followsInStep());
    this.buffers = buffers.iterator();
    this.leases = leases.iterator();
  }

  static Buffer dead(long bytes) {
    return new Buffer(NOWHERE, 0, bytes, DataType.UINT8);
  }

  @Override
  public Buffer allocate(Value owner, String role, DataType type, long elements) {
    Buffer planned = buffers.hasNext() ? buffers.next() : null;
    if (planned == null || planned.bytes() != elements * type.bytes()) {
      throw new BadInputException(
          "the rules of "
              + owner.name()
              + " ask for other buffers than at first: make them depend on shapes alone");
    }
    return planned.as(type);
  }

  @Override
  public void launch(Value owner, Lane lane, Op op) {
    if (isDead(op)
        || (op instanceof Copy(Buffer from, Buffer to) && from.equals(to))
        || redundant.test(op)) {
      return;
    }
    switch (lane) {
      case ASIDE -> batch.launchAside(op);
      case COPY_IN, COPY_OUT -> batch.transfer(lane, op);
      default -> batch.launch(op);
    }
  }

  private static boolean isDead(Op op) {
    boolean[] dead = {true};
    op.declare(
        (buffer, mode) -> dead[0] &= mode != Accesses.Mode.WRITE || buffer.region() == NOWHERE);
    return dead[0];
  }

  @Override
  public void visit(Unit unit) {
    close();
    lease =
        switch (leases.next()) {
          case NONE -> null;
          case FORWARD -> batch.forward(unit);
          case BACKWARD -> batch.backward(unit);
          case GRADIENTS -> batch.gradients(unit);
        };
  }

  @Override
  public Buffer weights(Parameter parameter) {
    return Objects.requireNonNull(lease).weights(parameter);
  }

  @Override
  public Lease.Gradient gradient(Parameter parameter) {
    return Objects.requireNonNull(lease).gradient(parameter);
  }

  @Override
  public Buffer lossFactor() {
    return batch.lossFactor();
  }

  @Override
  public Buffer tally() {
    return batch.tally();
  }

  @Override
  public Communicator communicator(MeshAxis axis) {
    return axis.size() == 1 ? new SilentCommunicator(Group.world(0, 1)) : batch.communicator(axis);
  }

  @Override
  public void close() {
    if (lease != null) {
      lease.close();
      lease = null;
    }
  }
}
