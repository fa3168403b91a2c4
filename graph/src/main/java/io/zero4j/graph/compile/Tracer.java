package io.zero4j.graph.compile;

import io.zero4j.graph.Units;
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
import io.zero4j.sharding.schedule.Lane;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Records a walk. Each allocation is a region without memory, so an op's buffers tell which it
 * uses.
 */
final class Tracer implements Emitter {
  private static final class Visit {
    final Unit unit;
    boolean weights;
    boolean gradients;
    boolean backward;

    Visit(Unit unit, boolean backward) {
      this.unit = unit;
      this.backward = backward;
    }

    GraphTrace.LeaseKind kind() {
      if (gradients) {
        return weights ? GraphTrace.LeaseKind.BACKWARD : GraphTrace.LeaseKind.GRADIENTS;
      }
      if (!weights) {
        return GraphTrace.LeaseKind.NONE;
      }
      // A backward lease of a trained unit would count as one of its uses.
      return backward && unit.parameters().stream().allMatch(Parameter::isFrozen)
          ? GraphTrace.LeaseKind.BACKWARD
          : GraphTrace.LeaseKind.FORWARD;
    }
  }

  private final Units units;
  private final DataType type;
  private final Region external = new Region();
  private final Map<Region, Integer> numbers = new HashMap<>();
  private final List<GraphTrace.Allocation> allocations = new ArrayList<>();
  private final List<GraphTrace.TracedOp> ops = new ArrayList<>();
  private final List<Visit> visits = new ArrayList<>();
  private boolean backward;

  Tracer(Units units, DataType type) {
    this.units = units;
    this.type = type;
  }

  GraphTrace finish(Optional<Buffer> result) {
    return new GraphTrace(
        allocations,
        ops,
        visits.stream().map(Visit::kind).toList(),
        result.map(this::numberOf).orElse(GraphTrace.EXTERNAL));
  }

  Buffer external(DataType elementType, long elements) {
    return new Buffer(external, 0, elements, elementType);
  }

  @Override
  public Buffer allocate(Value owner, String role, DataType elementType, long elements) {
    Buffer buffer = new Buffer(new Region(), 0, elements, elementType);
    numbers.put(buffer.region(), allocations.size());
    allocations.add(new GraphTrace.Allocation(owner, role, buffer.bytes()));
    return buffer;
  }

  @Override
  public void launch(Value owner, Lane lane, Op op) {
    List<Integer> touched = new ArrayList<>();
    List<Integer> read = new ArrayList<>();
    List<Integer> written = new ArrayList<>();
    op.declare(
        (buffer, mode) -> {
          int number = numberOf(buffer);
          if (number != GraphTrace.EXTERNAL) {
            touched.add(number);
          }
          if (mode == Accesses.Mode.READ) {
            read.add(number);
          } else if (mode == Accesses.Mode.WRITE) {
            written.add(number);
          }
        });
    boolean copies = op instanceof Copy(Buffer from, Buffer to) && isWhole(from) && isWhole(to);
    ops.add(new GraphTrace.TracedOp(owner, lane, backward, op, touched, read, written, copies));
  }

  @Override
  public void requireUnwritten(Value owner, Op op, List<Buffer> readOnly) {
    op.declare(
        (buffer, mode) -> {
          if (mode != Accesses.Mode.READ
              && (buffer.region() == external
                  || readOnly.stream().anyMatch(each -> each.region() == buffer.region()))) {
            throw new BadInputException(
                "%s of %s writes what other layers may still read: write only the rule's own results, saved() and scratch(), and name the rest in reads()"
                    .formatted(op.name(), owner.name()));
          }
        });
  }

  private int numberOf(Buffer buffer) {
    return numbers.getOrDefault(buffer.region(), GraphTrace.EXTERNAL);
  }

  private boolean isWhole(Buffer buffer) {
    return numberOf(buffer) != GraphTrace.EXTERNAL
        && allocations.get(numberOf(buffer)).bytes() == buffer.bytes();
  }

  @Override
  public void visit(Unit unit) {
    visits.add(new Visit(unit, backward));
  }

  @Override
  public void beginBackward() {
    backward = true;
    if (!visits.isEmpty()) {
      visits.getLast().backward = true;
    }
  }

  @Override
  public Buffer weights(Parameter parameter) {
    visits.getLast().weights = true;
    return placeOf(parameter);
  }

  /** A rule that adds touches all that it would otherwise, so this is the case to trace. */
  @Override
  public Lease.Gradient gradient(Parameter parameter) {
    visits.getLast().gradients = true;
    return new Lease.Gradient(placeOf(parameter), true);
  }

  private Buffer placeOf(Parameter parameter) {
    return new Buffer(
        external, units.offsetOf(parameter) * type.bytes(), parameter.paddedElements(), type);
  }

  @Override
  public Buffer lossFactor() {
    return external(DataType.FP32, 1);
  }

  @Override
  public Buffer tally() {
    return external(DataType.FP64, 2);
  }

  /** What the rules ask for must not depend on the rank, so the first stands for all. */
  @Override
  public Communicator communicator(MeshAxis axis) {
    return new SilentCommunicator(Group.world(0, axis.size()));
  }
}
