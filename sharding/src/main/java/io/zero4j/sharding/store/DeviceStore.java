package io.zero4j.sharding.store;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.Update;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.seam.Wiring;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** The plain store: everything is on the device, and one fused op updates each range of a shard. */
public final class DeviceStore implements Store {
  private final Wiring wiring;

  public DeviceStore(Wiring wiring) {
    this.wiring = wiring;
  }

  @Override
  public Shard frozen(Segment segment, @Nullable Buffer weightsHome) {
    Buffer weights = weights(segment, weightsHome);
    return new Resident(wiring.lanes(), weights, List.of(weights));
  }

  @Override
  public TrainedShard trainable(
      Segment segment, @Nullable Buffer weightsHome, @Nullable Buffer gradientsHome) {
    long elements = segment.shardElements();
    Buffer weights = weights(segment, weightsHome);
    Buffer gradients =
        gradientsHome != null
            ? gradientsHome
            : wiring.reserveOnWire(Category.GRADIENTS, wiring.precision().accumulation(), elements);
    Supplier<Buffer> state =
        () -> wiring.arena().reserve(Category.OPTIMIZER, DataType.FP32, elements);
    Buffer masters = weights.type() == DataType.FP32 ? weights : state.get();
    List<Buffer> moments =
        IntStream.range(0, wiring.settings().optimizer().rule().moments())
            .mapToObj(_ -> state.get())
            .toList();
    return new Trained(
        wiring.lanes(),
        segment.ranges(wiring.shardIndex()),
        new Update.State(gradients, masters, moments, weights));
  }

  private Buffer weights(Segment segment, @Nullable Buffer home) {
    return home != null
        ? home
        : wiring.reserveOnWire(
            Category.PARAMETERS, wiring.precision().compute(), segment.shardElements());
  }

  private static class Resident implements Shard {
    final Lanes lanes;
    private final Buffer weights;
    private final List<Buffer> quantities;

    Resident(Lanes lanes, Buffer weights, List<Buffer> quantities) {
      this.lanes = lanes;
      this.weights = weights;
      this.quantities = quantities;
    }

    @Override
    public Buffer weights(Buffer room) {
      return weights;
    }

    @Override
    public void read(Quantity quantity, long first, Buffer to) {
      move(quantities.get(quantity.index()).slice(first, to.elements()), to);
    }

    @Override
    public void write(Quantity quantity, long first, Buffer from) {
      Buffer kept = quantities.get(quantity.index());
      move(from, kept.slice(first, from.elements()));
      if (quantity.equals(Quantity.WEIGHTS) && !kept.equals(weights)) {
        move(kept.slice(first, from.elements()), weights.slice(first, from.elements()));
      }
    }

    private void move(Buffer from, Buffer to) {
      lanes.issue(
          Lane.GATHER,
          from.type() == to.type() ? new Copy(from, to) : new Convert(from, to, false));
    }
  }

  private static final class Trained extends Resident implements TrainedShard {
    private final List<Segment.Range> ranges;
    private final Update.State state;

    Trained(Lanes lanes, List<Segment.Range> ranges, Update.State state) {
      super(lanes, state.weights(), state.quantities());
      this.ranges = ranges;
      this.state = state;
    }

    @Override
    public void withGradients(boolean load, Consumer<Buffer> ops) {
      ops.accept(state.gradients());
    }

    @Override
    public void update(UpdateInputs inputs) {
      for (Segment.Range range : ranges) {
        lanes.issue(
            Lane.GATHER, inputs.update(range.group(), state.slice(range.first(), range.count())));
      }
    }
  }
}
