package io.zero4j.graph.compile;

import io.zero4j.graph.Value;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.mesh.MeshAxis;
import io.zero4j.sharding.schedule.Lane;
import java.util.List;

/** Where the rules' requests go: to the {@link Tracer} once, and then to a {@link Dispatcher}. */
interface Emitter {
  Buffer allocate(Value owner, String role, DataType type, long elements);

  void launch(Value owner, Lane lane, Op op);

  /** Refuses a user's op that writes these buffers or any weights, where that can be told. */
  default void requireUnwritten(Value owner, Op op, List<Buffer> readOnly) {}

  /** Ends the lease of the unit before, and begins one of {@code unit}. */
  void visit(Unit unit);

  /** Hears that all from here on, the present lease included, is part of backward. */
  default void beginBackward() {}

  Buffer weights(Parameter parameter);

  Lease.Gradient gradient(Parameter parameter);

  Buffer lossFactor();

  Buffer tally();

  Communicator communicator(MeshAxis axis);
}
