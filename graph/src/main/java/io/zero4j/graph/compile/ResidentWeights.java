package io.zero4j.graph.compile;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.program.MicroBatch;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.ToLongFunction;

/**
 * A model's first weights, whole on one device and without an engine, for passes that only go
 * forward.
 */
public final class ResidentWeights implements MicroBatch, Lease {
  private static final int CHUNK_ELEMENTS = 1 << 20;

  private final Map<Parameter, Buffer> weights = new LinkedHashMap<>();
  private final Consumer<Op> queue;
  private final Runnable drain;
  private final Buffer staging;

  /**
   * Reserves the weights as the engine lays out a unit of one group, so that stacks lie end to end.
   */
  public ResidentWeights(
      List<Unit> units, DataType type, MemoryArena arena, Consumer<Op> queue, Runnable drain) {
    this.queue = queue;
    this.drain = drain;
    staging = arena.reserve(Placement.STAGING, Category.BUFFERS, type, CHUNK_ELEMENTS);
    ToLongFunction<Parameter> room =
        each -> Sizes.roundUp(each.paddedElements(), Segment.ALIGNMENT_ELEMENTS);
    for (Unit unit : units) {
      Buffer whole =
          arena.reserve(
              Category.PARAMETERS, type, unit.parameters().stream().mapToLong(room).sum());
      long at = 0;
      for (Parameter parameter : unit.parameters()) {
        weights.put(parameter, whole.slice(at, parameter.paddedElements()));
        at += room.applyAsLong(parameter);
      }
    }
  }

  /** Fills the weights, once the arena is committed. */
  public void load() {
    weights.forEach(
        (parameter, buffer) -> {
          for (long first = 0; first < parameter.elements(); first += CHUNK_ELEMENTS) {
            float[] values =
                new float[(int) Math.min(CHUNK_ELEMENTS, parameter.elements() - first)];
            parameter.initializer().fill(first, values);
            staging.write(0, values, 0, values.length);
            launch(new Copy(staging.slice(0, values.length), buffer.slice(first, values.length)));
            drain.run();
          }
        });
  }

  @Override
  public Lease forward(Unit unit) {
    return this;
  }

  @Override
  public Buffer weights(Parameter parameter) {
    return Objects.requireNonNull(weights.get(parameter));
  }

  @Override
  public void launch(Op op) {
    queue.accept(op);
  }

  @Override
  public void close() {}

  @Override
  public Lease backward(Unit unit) {
    throw forwardOnly();
  }

  @Override
  public Lease gradients(Unit unit) {
    throw forwardOnly();
  }

  @Override
  public Gradient gradient(Parameter parameter) {
    throw forwardOnly();
  }

  @Override
  public Buffer lossFactor() {
    throw forwardOnly();
  }

  @Override
  public Buffer tally() {
    throw forwardOnly();
  }

  private static IllegalStateException forwardOnly() {
    return new IllegalStateException("resident weights have no loss and no backward pass");
  }
}
